// A resolver that costs as little as Node allows. It knows each name under outside.test, and takes no EDNS.
import { createSocket } from "node:dgram";
import { parentPort, workerData } from "node:worker_threads";
import type { HostPort } from "../../src/base/address.ts";
import { literalLookup } from "../../src/dns/ip.ts";
import { FLAG, HEADER, RCODE } from "../../src/dns/message/format.ts";

const KNOWN_DOMAIN = Buffer.from("\x07outside\x04test\0");
/** The name of the question, type A, class IN, TTL 30, and 192.0.2.7. */
const ANSWER = Buffer.from([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 30, 0, 4, 192, 0, 2, 7]);
const FLAGS = FLAG.response | FLAG.recursionDesired | FLAG.recursionAvailable;

const { host, port } = workerData as HostPort;
const socket = createSocket({ type: "udp4", lookup: literalLookup });

socket.on("message", (query, client) => {
  const isKnown = query.includes(KNOWN_DOMAIN);
  const reply = isKnown ? Buffer.concat([query, ANSWER]) : query;
  reply.writeUInt16BE(FLAGS | (isKnown ? RCODE.noError : RCODE.nameError), HEADER.flags);
  reply.writeUInt16BE(isKnown ? 1 : 0, HEADER.answers);
  socket.send(reply, client.port, client.address);
});
socket.bind(port, host, () => parentPort?.postMessage(socket.address().port));
