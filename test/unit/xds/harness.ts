import { join } from "node:path";
import { Client, credentials as grpcCredentials } from "@grpc/grpc-js";
import { expect } from "vitest";
import { listenOnSocket } from "../../../src/base/unix-socket.ts";
import * as discovery from "../../../src/wire/discovery.ts";
import { unchanged } from "../../../src/wire/grpc-server.ts";
import { CDS, LDS } from "../../../src/wire/type-urls.ts";
import { startXdsProxy } from "../../../src/xds/index.ts";
import { openTestStore } from "../../support/store.ts";
import { until } from "../../support/until.ts";

// The ADS proxy on real sockets, with a real store. Its clock moves only when a test moves it.

export const NODE = { id: "sidecar~10.0.0.1~web.shop~shop.svc.cluster.local", userAgentName: "envoy" };

export function credentialsFor({ root, token }, tls = {}) {
  return {
    tls: { roots: root, serverName: "istiod.istio-system.svc", ...tls },
    headers: { authorization: `Bearer ${token}` },
  };
}

/** An ADS client that says only what the test tells it to. */
class SocketClient {
  /** Each has the fields of its variant's message, its `bytes`, and the `bodies` of its resources. */
  responses = [];
  /** The gRPC status, once the stream has ended. */
  ending = undefined;
  #taken = new Set();
  #node;

  constructor(t, socketPath, variant, node) {
    const client = new Client(`unix:${socketPath}`, grpcCredentials.createInsecure(), {
      "grpc.max_receive_message_length": -1,
      "grpc.use_local_subchannel_pool": 1,
    });
    this.variant = variant;
    this.#node = discovery.node.encode(node);
    this.call = client.makeBidiStreamRequest(discovery.ADS_PATHS[variant], unchanged, unchanged);
    this.call.on("data", (bytes) => this.#receive(bytes));
    this.call.on("error", () => undefined).on("status", (ending) => (this.ending = ending));
    t.onTestFinished(() => {
      this.call.cancel();
      client.close();
    });
  }

  ask(typeUrl, names = [], fields = {}) {
    const codec = this.variant === "delta" ? discovery.deltaDiscoveryRequest : discovery.discoveryRequest;
    this.call.write(
      codec.encode({ typeUrl, node: this.#node, resourceNames: names, resourceNamesSubscribe: names, ...fields }),
    );
    this.#node = undefined;
  }

  ack({ typeUrl, nonce, versionInfo }) {
    this.ask(typeUrl, [], { responseNonce: nonce, versionInfo });
  }

  /** The oldest response of the type that no earlier call has given. */
  async next(type) {
    const response = await until(() => {
      const found = this.responses.find((each) => each.typeUrl === type && !this.#taken.has(each));
      expect(found, `a response of ${type}`).toBeDefined();
      return found;
    });
    this.#taken.add(response);
    return response;
  }

  /** Asks for clusters and listeners, and accepts them. */
  async boot() {
    for (const type of [CDS, LDS]) {
      this.ask(type);
      this.ack(await this.next(type));
    }
  }

  #receive(bytes) {
    const codec = this.variant === "delta" ? discovery.deltaDiscoveryResponse : discovery.discoveryResponse;
    const response = codec.decode(bytes);
    const bodies = response.resources.map((each) => (each.resource ?? each).value);
    this.responses.push({ ...response, bytes, bodies });
  }
}

/** `state` has the options of `openTestStore`, and `config` overrides the proxy's. */
export async function startProxy(
  t,
  controlPlane,
  { credentials = credentialsFor(controlPlane), state, ...config } = {},
) {
  const stored = await openTestStore(t, state);
  const socketPath = join(stored.root, "XDS");
  const proxy = startXdsProxy(
    {
      nodeId: NODE.id,
      withoutEnvoy: false,
      addresses: [controlPlane.address],
      wantsTrustBundle: false,
      guard: { mode: "report", holdMs: 900_000 },
      maxResponseBytes: 2 ** 28,
      maxRequestBytes: 2 ** 22,
      maxStreams: 100,
      keepalive: { intervalMs: 300_000, timeoutMs: 300_000 },
      proxyVariables: {},
      ...config,
    },
    {
      listener: await listenOnSocket(socketPath),
      store: stored.store,
      credentials: () => credentials,
      onConnected: () => undefined,
    },
    stored.runtime,
  );
  t.onTestFinished(() => proxy.stop());
  return {
    ...stored,
    status: () => proxy.status(),
    stop: () => proxy.stop(),
    dialEarly: (variant) => proxy.dialEarly(variant),
    connect: (variant, node = NODE) => new SocketClient(t, socketPath, variant, node),
    cause: (cause) => until(() => expect(proxy.status().upstream.cause).toBe(cause)),
    /** Waits until the config has been checkpointed and written. */
    async saved() {
      await until(() => expect(stored.revisions()).not.toEqual([]));
      await stored.store.flush();
    },
    async metric(name) {
      return Number(new RegExp(`^${name} (\\d+)`, "m").exec(await stored.runtime.metrics.render())?.[1]);
    },
  };
}
