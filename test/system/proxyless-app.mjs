// An app that takes its routing and its TLS from xDS. `serve ADDRESS` answers with its caller's SPIFFE id.
// `call NAME` calls that service about ten times a second for at most two minutes, and prints each outcome.
import { setTimeout as pause } from "node:timers/promises";
import grpc from "@grpc/grpc-js";
import xds from "@grpc/grpc-js-xds";

const PATH = "/test.Identity/WhoAmI";
const [role, target] = process.argv.slice(2);
const same = (bytes) => bytes;

function serve() {
  const server = new xds.XdsServer();
  server.register(
    PATH,
    (call, reply) => reply(null, Buffer.from(call.getAuthContext().sslPeerCertificate?.subjectaltname ?? "nobody")),
    same,
    same,
    "unary",
  );
  const credentials = new xds.XdsServerCredentials(grpc.ServerCredentials.createInsecure());
  server.bindAsync(target, credentials, (error) => console.log(error ?? "bound"));
}

async function call() {
  const client = new grpc.Client(`xds:///${target}`, new xds.XdsChannelCredentials(grpc.credentials.createInsecure()));
  for (const endMs = Date.now() + 120_000; Date.now() < endMs; await pause(100)) {
    const outcome = await new Promise((resolve) => {
      const options = { deadline: Date.now() + 20_000 };
      client.makeUnaryRequest(PATH, same, same, Buffer.alloc(0), options, (error, answer) =>
        resolve(error?.message ?? answer),
      );
    });
    console.log(String(outcome));
  }
  client.close();
}

xds.register();
await (role === "serve" ? serve() : call());
