import type { Socket } from "node:net";
import { createSecureContext } from "node:tls";
import { ChannelCredentials, Client, Metadata, type ChannelOptions, type experimental } from "@grpc/grpc-js";
import { openTunnel, proxyFor, type ProxyVariables } from "./http-proxy.ts";
import type { LinkCredentials } from "./link.ts";

/** The window decides how fast a large push crosses a link with any delay. */
const FLOW_CONTROL_WINDOW_BYTES = 4 * 1024 * 1024;

const BASE_OPTIONS: ChannelOptions = {
  "grpc-node.flow_control_window": FLOW_CONTROL_WINDOW_BYTES,
  // Both have leaked on long streams.
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
  // grpc-js reads other variables than Go's gRPC does, so we choose the proxy ourselves.
  "grpc.enable_http_proxy": 0,
  // A connection of its own, without the backoff of an earlier dial.
  "grpc.use_local_subchannel_pool": 1,
  // Otherwise each dial also asks DNS for a TXT record.
  "grpc.service_config_disable_resolution": 1,
};

function channelCredentials({ tls }: LinkCredentials): ChannelCredentials {
  if (!tls) return ChannelCredentials.createInsecure();
  // Go trusts any certificate in the root file, an intermediate too.
  const context = { minVersion: "TLSv1.2" as const, ...tls.limits, ca: tls.roots, allowPartialTrustChain: true };
  return ChannelCredentials.createFromSecureContext(
    createSecureContext({ ...context, cert: tls.client?.chain, key: tls.client?.key }),
  );
}

/** Credentials that are shown each TCP connection before its handshake. grpc-js offers no other way to the socket. */
class InterceptingCredentials extends ChannelCredentials {
  private readonly inner: ChannelCredentials;
  private readonly intercept: (socket: Socket) => Promise<void>;

  constructor(inner: ChannelCredentials, intercept: (socket: Socket) => Promise<void>) {
    super();
    this.inner = inner;
    this.intercept = intercept;
  }

  _isSecure(): boolean {
    return this.inner._isSecure();
  }

  _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  _createSecureConnector(
    ...parameters: Parameters<ChannelCredentials["_createSecureConnector"]>
  ): experimental.SecureConnector {
    const connector = this.inner._createSecureConnector(...parameters);
    return {
      connect: (socket) => this.intercept(socket).then(() => connector.connect(socket)),
      waitForReady: () => connector.waitForReady(),
      getCallCredentials: () => connector.getCallCredentials(),
      destroy: () => connector.destroy(),
    };
  }
}

export interface Channel {
  readonly client: Client;
  /** To send with each call. */
  readonly metadata: Metadata;
  /** Whether a TCP connection to the control plane has come about, whatever became of it. */
  readonly reached: () => boolean;
  /** Also ends a connection whose peer has gone mute, which `client.close()` would leave open for ever. */
  readonly close: () => void;
}

/**
 * A new connection to a control plane. Credentials are fixed when a channel is made, so make one for each dial and
 * close it. grpc-js has no connect timeout: the caller sets its own deadline. Throws on unusable credentials.
 */
export function openChannel(
  address: string,
  credentials: LinkCredentials,
  options: ChannelOptions = {},
  variables: ProxyVariables = process.env,
): Channel {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(credentials.headers)) metadata.set(name, value);
  const proxy = proxyFor(address, variables);
  const sockets = new Set<Socket>();
  let reached = false;
  let closed = false;

  async function intercept(socket: Socket): Promise<void> {
    if (closed) throw new Error("the channel was closed");
    sockets.add(socket);
    // grpc-js does not listen for errors between connecting and the handshake, and finds them out afterwards.
    socket.on("error", () => undefined).once("close", () => sockets.delete(socket));
    if (proxy) await openTunnel(socket, proxy, address);
    reached = true;
  }

  const client = new Client(
    `dns:${proxy?.address ?? address}`,
    new InterceptingCredentials(channelCredentials(credentials), intercept),
    {
      ...BASE_OPTIONS,
      ...(credentials.tls && { "grpc.ssl_target_name_override": credentials.tls.serverName }),
      ...(proxy && { "grpc.default_authority": address }),
      ...options,
    },
  );

  function close(): void {
    closed = true;
    client.close();
    for (const socket of sockets) socket.destroy();
  }

  return { client, metadata, reached: () => reached, close };
}
