// One end of a connection inside a network namespace: `serve NAME UID PORT...`, or `ask URL UID GID`.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer, get } from "node:http";
import { networkInterfaces } from "node:os";

/** The rules tell the proxy from the app by who owns the socket. */
function become(uid, gid) {
  process.setgroups([]);
  process.setgid(Number(gid));
  process.setuid(Number(uid));
}

/** A socket for each address, so that a reply comes from the address that the query was redirected to. */
async function serveUdp(name, port) {
  const addresses = Object.values(networkInterfaces()).flat();
  for (const { address, family } of addresses.filter(({ scopeid }) => !scopeid)) {
    const socket = createSocket(family === "IPv6" ? "udp6" : "udp4");
    socket.on("message", (_, sender) => socket.send(name, sender.port, sender.address));
    await once(socket.bind(port, address), "listening");
  }
}

async function serve(name, uid, ...ports) {
  become(uid, uid);
  for (const port of ports.map(Number)) {
    const server = createServer((_, response) => response.setHeader("answer", name).end());
    await Promise.all([once(server.listen(port), "listening"), serveUdp(name, port)]);
  }
  process.stdout.write("ready");
}

async function askOverUdp({ hostname, port }) {
  const socket = createSocket(hostname.startsWith("[") ? "udp6" : "udp4");
  // A connected socket takes only a reply that seems to come from the address asked.
  socket.connect(Number(port), hostname.replace(/[[\]]/g, ""), () => socket.send("?"));
  const [reply] = await once(socket, "message");
  return reply.toString();
}

async function askOverHttp(url) {
  const [response] = await once(get(url, { agent: false }), "response");
  return response.headers.answer;
}

async function ask(text, uid, gid) {
  become(uid, gid);
  const finish = (answer) => process.stdout.write(answer, () => process.exit());
  setTimeout(finish, 20_000, "no answer");
  const url = new URL(text);
  finish(await (url.protocol === "udp:" ? askOverUdp(url) : askOverHttp(url)).catch((error) => error.code));
}

const [mode, ...args] = process.argv.slice(2);
await (mode === "serve" ? serve(...args) : ask(...args));
