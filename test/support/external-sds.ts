import { randomUUID } from "node:crypto";
import { discoveryRequest, discoveryResponse } from "../../src/wire/discovery.ts";
import { addMethod, createGrpcServer, serveOnSocket } from "../../src/wire/grpc-server.ts";
import { STREAM_SECRETS_PATH } from "../../src/wire/sds.ts";
import { SDS } from "../../src/wire/type-urls.ts";
import { createAuthority } from "./authority.ts";
import { resource } from "./resources.ts";

/** Plays SPIRE's agent: it serves `default` and `ROOTCA` on the socket, under a root that nothing else knows. */
export async function startExternalSds(t, socketPath, identity) {
  const authority = createAuthority();
  const { chain, key } = authority.issue([identity]);
  const secrets = {
    default: { tls_certificate: { certificate_chain: { inline_string: chain }, private_key: { inline_string: key } } },
    ROOTCA: { validation_context: { trusted_ca: { inline_string: authority.root } } },
  };
  const encode = (name) => ({ typeUrl: SDS, value: resource(SDS, { name, ...secrets[name] }).body });

  const server = createGrpcServer();
  addMethod(server, STREAM_SECRETS_PATH, "stream", (call) => {
    call.once("data", (bytes) => {
      const resources = discoveryRequest.decode(bytes).resourceNames.map(encode);
      call.write(discoveryResponse.encode({ typeUrl: SDS, versionInfo: "1", nonce: randomUUID(), resources }));
    });
  });
  const listener = await serveOnSocket(server, socketPath);
  t.onTestFinished(() => listener.stop());
}
