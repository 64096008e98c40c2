// The sockets of the control plane.
import { createPublicKey } from "node:crypto";
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer as createTcpServer, type AddressInfo, type Server, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { ServerCredentials, type Server as GrpcServer } from "@grpc/grpc-js";
import { formatHostPort, type HostPort } from "../base/address.ts";
import { AgentError, describeError } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { Service } from "../base/scope.ts";
import { generateKey, keyToPem } from "../pki/keys.ts";
import { certify, type Authority } from "./ca/authority.ts";

/** Agents check for the first when they dial `localhost`, or when ISTIOD_SAN names it. */
const SERVER_NAMES = ["istiod.istio-system.svc", "istiod.istio-system.svc.cluster.local"];

export function plaintextServer(grpc: GrpcServer): Server {
  const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  return createTcpServer({ noDelay: true }, (socket) => injector.injectConnection(socket));
}

/** A client certificate is optional, but one that is offered must be good. grpc-js has no such mode of its own. */
export async function secureServer(
  grpc: GrpcServer,
  authority: Authority,
  nowMs: number,
  log: Logger,
): Promise<Server> {
  const key = await generateKey({ algorithm: "ECDSA", curve: "P-256" });
  const chain = certify(authority, createPublicKey(key), SERVER_NAMES, nowMs, Infinity);
  const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const options = {
    key: keyToPem(key),
    cert: chain.slice(0, -1).join(""),
    ca: authority.roots,
    requestCert: true,
    rejectUnauthorized: false,
    ALPNProtocols: ["h2"],
    noDelay: true,
  };
  return createTlsServer(options, (socket) => {
    if (socket.authorized || !socket.getPeerX509Certificate()) return injector.injectConnection(socket);
    log.warn(`refused the client certificate of ${socket.remoteAddress}: ${String(socket.authorizationError)}`);
    socket.destroy();
  });
}

/** Serves JSON pages, by path. */
export function pageServer(pages: Readonly<Record<string, () => unknown>>): Server {
  return createHttpServer((request, response) => {
    const [path = ""] = (request.url ?? "").split("?");
    const page = Object.hasOwn(pages, path) ? pages[path] : undefined;
    if (page) response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(page(), null, 2));
    else response.writeHead(404).end(`No such page. This port serves ${Object.keys(pages).join(" and ")}.\n`);
  });
}

/** An empty host means every interface, as it does to istiod. */
export async function listen(
  server: Server,
  address: HostPort,
  flag: string,
): Promise<Service & { address: HostPort }> {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.once("close", () => sockets.delete(socket));
  });
  try {
    await once(server.listen(address.port, address.host || undefined), "listening");
  } catch (cause) {
    const remedy = `Stop whatever holds that address, or give --${flag} another: port 0 picks a free one, and "" turns it off.`;
    throw new AgentError("CANNOT_LISTEN", `cannot listen on ${formatHostPort(address)}: ${describeError(cause)}`, {
      remedy,
      cause,
    });
  }
  const bound = server.address() as AddressInfo;
  const stop = async (): Promise<void> => {
    const closed = once(server.close(), "close");
    for (const socket of sockets) socket.destroy();
    await closed;
  };
  return { address: { host: bound.address, port: bound.port }, stop };
}
