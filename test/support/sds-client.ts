import { Client, credentials } from "@grpc/grpc-js";
import { expect } from "vitest";
import { discoveryRequest, discoveryResponse, node } from "../../src/wire/discovery.ts";
import { unchanged } from "../../src/wire/grpc-server.ts";
import { secret, STREAM_SECRETS_PATH } from "../../src/wire/sds.ts";
import { SDS } from "../../src/wire/type-urls.ts";
import { until } from "./until.ts";

const textOf = (source) => source && Buffer.from(source.inlineBytes).toString();

function describeSecret({ value }) {
  const { name, tlsCertificate, validationContext } = secret.decode(value);
  return {
    name,
    chain: textOf(tlsCertificate?.certificateChain),
    key: textOf(tlsCertificate?.privateKey),
    provider: tlsCertificate?.privateKeyProvider,
    roots: textOf(validationContext?.trustedCa),
    crl: validationContext?.crl?.filename,
  };
}

/** An SDS stream that has asked for the names. It sends nothing else unless told to. */
export function openSds(t, socketPath, names, nodeId = "test") {
  const client = new Client(`unix:${socketPath}`, credentials.createInsecure(), {
    "grpc.use_local_subchannel_pool": 1,
  });
  const call = client.makeBidiStreamRequest(STREAM_SECRETS_PATH, unchanged, unchanged);
  const stream = {
    responses: [],
    error: undefined,
    send: (fields) => call.write(discoveryRequest.encode({ typeUrl: SDS, ...fields })),
    latest: (name) => stream.responses.flatMap(({ secrets }) => secrets).findLast((each) => each.name === name),
    /** Waits until the latest secret of that name has these fields, and gives it. */
    untilSecret: (name, expected = {}) =>
      until(() => {
        expect(stream.latest(name)).toMatchObject({ name, ...expected });
        return stream.latest(name);
      }),
    close: () => call.cancel(),
  };
  call.on("data", (bytes) => {
    const { nonce, resources } = discoveryResponse.decode(bytes);
    stream.responses.push({ nonce, secrets: resources.map(describeSecret) });
  });
  call.on("error", (error) => (stream.error = error));
  t.onTestFinished(() => {
    stream.close();
    client.close();
  });
  stream.send({ node: node.encode({ id: nodeId }), resourceNames: names });
  return stream;
}
