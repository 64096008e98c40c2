#!/usr/bin/env node
// Asks of the agent what a starting Envoy does, accepts all of it, and says that it is ready. A build has no Envoy.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { Client, credentials, type ClientDuplexStream } from "@grpc/grpc-js";
import { PROGRESS_STATS } from "../../src/admin/envoy-stats.ts";
import { OWN_WORKLOAD_SOCKET } from "../../src/config/areas/identity.ts";
import { xdsSocketPath } from "../../src/config/paths.ts";
import * as discovery from "../../src/wire/discovery.ts";
import { unchanged } from "../../src/wire/grpc-server.ts";
import { STREAM_SECRETS_PATH } from "../../src/wire/sds.ts";
import { jsonToStruct, type JsonObject } from "../../src/wire/standard.ts";
import { CDS, EDS, LDS, SDS } from "../../src/wire/type-urls.ts";

interface Bootstrap {
  readonly node: { readonly id: string; readonly metadata: JsonObject };
  readonly admin: { readonly address: { readonly socket_address: { readonly port_value: number } } };
}

const bootstrap = JSON.parse(readFileSync(process.argv[3] ?? "", "utf8")) as Bootstrap;
const node = discovery.node.encode({
  id: bootstrap.node.id,
  metadata: jsonToStruct(bootstrap.node.metadata),
  userAgentBuildVersion: { version: { majorNumber: 1, minorNumber: 0, patch: 0 }, metadata: null },
});

function openStream(socket: string, method: string): ClientDuplexStream<Buffer, Buffer> {
  return new Client(`unix:${socket}`, credentials.createInsecure()).makeBidiStreamRequest(method, unchanged, unchanged);
}

function askForSecret(name: string, then: () => void): void {
  const request = discovery.discoveryRequest.encode({ node, typeUrl: SDS, resourceNames: [name] });
  openStream(OWN_WORKLOAD_SOCKET, STREAM_SECRETS_PATH).once("data", then).write(request);
}

const ads = openStream(xdsSocketPath("./etc/istio/proxy"), discovery.ADS_PATHS.delta);
function send(request: Partial<discovery.DeltaDiscoveryRequest>): void {
  ads.write(discovery.deltaDiscoveryRequest.encode({ node, ...request }));
}

ads.on("data", (bytes: Buffer) => {
  const { typeUrl, nonce, resources } = discovery.deltaDiscoveryResponse.decode(bytes);
  if (typeUrl === CDS) send({ typeUrl: EDS, resourceNamesSubscribe: resources.map(({ name }) => name) });
  if (typeUrl === EDS) askForSecret("default", () => askForSecret("ROOTCA", () => send({ typeUrl: LDS })));
  send({ typeUrl, responseNonce: nonce });
});
send({ typeUrl: CDS });

const { clusters, listeners, workers, state } = PROGRESS_STATS;
const stats = `${clusters}: 1\n${listeners}: 1\n${workers}: 1\n${state}: 0\n`;
createServer((_, response) => response.end(stats)).listen(
  bootstrap.admin.address.socket_address.port_value,
  "127.0.0.1",
);
