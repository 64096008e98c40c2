import { ServerCredentials, status } from "@grpc/grpc-js";
import { addMethod, bindGrpcServer, createGrpcServer } from "../../src/wire/grpc-server.ts";

export const [SERVING, NOT_SERVING] = [1, 2];

/** A gRPC app that answers health checks from `statuses`, by service name. It notes each caller. */
export async function startHealthServer(t, statuses) {
  const [server, callers] = [createGrpcServer(), []];
  addMethod(server, "/grpc.health.v1.Health/Check", "unary", (call, reply) => {
    callers.push({ peer: call.getPeer(), userAgent: call.metadata.get("user-agent")[0] });
    // Each message has one field, so two bytes of tag and length come before the name.
    const serving = statuses[call.request.subarray(2).toString()];
    if (serving) reply(null, Buffer.from([8, serving]));
    else reply({ code: status.NOT_FOUND, details: "unknown service" });
  });
  t.onTestFinished(() => server.forceShutdown());
  return { port: await bindGrpcServer(server, "127.0.0.1:0", ServerCredentials.createInsecure()), callers };
}
