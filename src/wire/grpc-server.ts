import { chmod } from "node:fs/promises";
import { Server, ServerCredentials, type MethodDefinition, type UntypedHandleCall } from "@grpc/grpc-js";
import { AgentError } from "../base/errors.ts";
import type { Service } from "../base/scope.ts";
import { claimSocketPath } from "../base/unix-socket.ts";

export const unchanged = (bytes: Buffer): Buffer => bytes;

/** Serves one method. Handlers get and give encoded messages, so that nothing is re-encoded behind their back. */
export function addMethod(server: Server, path: string, kind: "unary" | "stream", handler: UntypedHandleCall): void {
  const method: MethodDefinition<Buffer, Buffer> = {
    path,
    requestStream: kind === "stream",
    responseStream: kind === "stream",
    requestSerialize: unchanged,
    requestDeserialize: unchanged,
    responseSerialize: unchanged,
    responseDeserialize: unchanged,
  };
  server.addService({ method }, { method: handler });
}

/** Channelz is off because it has leaked on long streams. */
export function createGrpcServer(maxRequestBytes = 64 * 1024 * 1024): Server {
  return new Server({ "grpc.enable_channelz": 0, "grpc.max_receive_message_length": maxRequestBytes });
}

/** Resolves to the port that was bound. */
export function bindGrpcServer(server: Server, address: string, credentials: ServerCredentials): Promise<number> {
  return new Promise((resolve, reject) => {
    server.bindAsync(address, credentials, (cause, port) => {
      if (!cause) return resolve(port);
      const remedy = "Stop whatever holds that address, or choose another.";
      reject(new AgentError("CANNOT_LISTEN", `cannot listen on ${address}: ${cause.message}`, { remedy, cause }));
    });
  });
}

/** Serves plaintext on a Unix socket that any user of the Pod may open, as pilot-agent does. */
export async function serveOnSocket(server: Server, path: string): Promise<Service> {
  await claimSocketPath(path);
  await bindGrpcServer(server, `unix:${path}`, ServerCredentials.createInsecure());
  await chmod(path, 0o666);
  return { stop: () => Promise.resolve(server.forceShutdown()) };
}
