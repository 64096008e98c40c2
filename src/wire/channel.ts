import { once, setMaxListeners } from "node:events";
import { isIP, isIPv6, type Socket } from "node:net";
import { connect, createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { CallCredentials, ChannelCredentials, Client, experimental, Metadata } from "@grpc/grpc-js";
import type { ChannelOptions } from "@grpc/grpc-js";
import type { HostPort } from "../base/address.ts";
import type { HttpProxy } from "./http-proxy.ts";
import { openTunnel } from "./http-tunnel.ts";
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
};

const SCHEME = "holdfast";
const ENDPOINTS_OPTION = "holdfast.endpoints";

/** Hands grpc-js the addresses in a channel's options. Its own `ipv4:` and `ipv6:` targets cannot mix the families. */
class GivenEndpoints implements experimental.Resolver {
  private endpoints: experimental.Endpoint[] | undefined;
  private readonly listener: experimental.ResolverListener;

  constructor(_target: experimental.GrpcUri, listener: experimental.ResolverListener, options: ChannelOptions) {
    this.endpoints = options[ENDPOINTS_OPTION] as experimental.Endpoint[];
    this.listener = listener;
  }

  /** Only names the HTTP/2 session. Each channel sets the `:authority` that is sent. */
  static getDefaultAuthority(): string {
    return "control-plane";
  }

  updateResolution(): void {
    process.nextTick(() => {
      const { endpoints } = this;
      this.endpoints = undefined;
      if (endpoints) this.listener(experimental.statusOrFromValue(endpoints), {}, null, "");
    });
  }

  destroy(): void {
    this.endpoints = undefined;
  }
}

experimental.registerResolver(SCHEME, GivenEndpoints);

/** Credentials that are handed each TCP connection, to make the handshake. grpc-js offers no other way to the socket. */
class HandshakeCredentials extends ChannelCredentials {
  private readonly secure: boolean;
  private readonly closed: AbortSignal;
  private readonly handshake: (socket: Socket) => Promise<Socket>;

  constructor(secure: boolean, closed: AbortSignal, handshake: (socket: Socket) => Promise<Socket>) {
    super();
    this.secure = secure;
    this.closed = closed;
    this.handshake = handshake;
  }

  _isSecure(): boolean {
    return this.secure;
  }

  _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  _createSecureConnector(): experimental.SecureConnector {
    return {
      connect: async (socket) => ({ socket: await this.handshake(socket), secure: this.secure }),
      // After a failure grpc-js connects once more, even for a channel that has been closed since.
      waitForReady: () =>
        this.closed.aborted ? Promise.reject(new Error("the channel is closed")) : Promise.resolve(),
      getCallCredentials: () => CallCredentials.createEmpty(),
      destroy: () => undefined,
    };
  }
}

function secureContextOf({ limits, roots, client }: NonNullable<LinkCredentials["tls"]>): SecureContext {
  // Go trusts any certificate in the root file, an intermediate too.
  const trust = { ca: roots ?? [...rootCertificates], allowPartialTrustChain: true };
  return createSecureContext({ minVersion: "TLSv1.2", ...limits, ...trust, cert: client?.chain, key: client?.key });
}

/** grpc-js would send an address as SNI too, which RFC 6066 forbids and Node 26 refuses. */
async function startTls(socket: Socket, secureContext: SecureContext, serverName: string): Promise<Socket> {
  const names = { host: serverName, servername: isIP(serverName) ? undefined : serverName.replace(/\.$/, "") };
  const secured = connect({ socket, secureContext, ...names, ALPNProtocols: ["h2"], rejectUnauthorized: true });
  secured.on("error", () => undefined);
  await once(secured, "secureConnect");
  return secured;
}

/** As with pilot-agent, it is the name that TLS verifies, with no port. A gateway in between may route by it. */
function authorityOf(address: string, { tls }: LinkCredentials): string {
  if (!tls) return address;
  return isIPv6(tls.serverName) ? `[${tls.serverName}]` : tls.serverName;
}

function metadataOf({ headers }: LinkCredentials): Metadata {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(headers)) {
    metadata.set(name, name.endsWith("-bin") ? Buffer.from(value) : value);
  }
  return metadata;
}

export interface Route {
  /** The control plane, as `host:port`. */
  readonly address: string;
  readonly proxy?: HttpProxy;
  /** IP addresses to connect to, in order: the proxy's, if there is one. */
  readonly peers: readonly HostPort[];
}

export interface Channel {
  readonly client: Client;
  /** To send with each call. */
  readonly metadata: Metadata;
  /** Whether a TCP connection to the control plane has been made, whatever became of it. */
  readonly reached: () => boolean;
  /** The IP address with which a handshake succeeded. */
  readonly peer: () => string | undefined;
  /** Of the connection so far, pings included. */
  readonly bytesRead: () => number;
  /** Also ends a connection whose peer is silent, or is yet to accept it. `client.close()` would leave those open. */
  readonly close: () => void;
}

/**
 * A new connection to a control plane. Credentials are fixed when a channel is made, so make one for each dial and
 * close it. grpc-js has no connect timeout: the caller sets its own deadline. Throws on unusable credentials.
 */
export function openChannel(route: Route, credentials: LinkCredentials, options: ChannelOptions = {}): Channel {
  const metadata = metadataOf(credentials);
  const tls = credentials.tls && { context: secureContextOf(credentials.tls), serverName: credentials.tls.serverName };
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  let reached = false;
  let peer: string | undefined;
  let connected: Socket | undefined;

  async function handshake(socket: Socket): Promise<Socket> {
    // grpc-js does not listen for errors between connecting and the handshake, and finds them out afterwards.
    socket.on("error", () => undefined);
    closing.signal.throwIfAborted();
    if (route.proxy) await openTunnel(socket, route.proxy, route.address);
    reached = true;
    const ready = tls ? await startTls(socket, tls.context, tls.serverName) : socket;
    peer = socket.remoteAddress;
    connected = ready;
    return ready;
  }

  // grpc-js passes each address to `net.connect` as its options, so the signal reaches a socket that is still connecting.
  const endpoints = route.peers.map((address) => ({ addresses: [{ ...address, signal: closing.signal }] }));
  const client = new Client(
    `${SCHEME}:control-plane`,
    new HandshakeCredentials(tls !== undefined, closing.signal, handshake),
    {
      ...BASE_OPTIONS,
      "grpc.default_authority": authorityOf(route.address, credentials),
      [ENDPOINTS_OPTION]: endpoints,
      ...options,
    },
  );

  function close(): void {
    client.close();
    closing.abort();
  }

  return {
    client,
    metadata,
    reached: () => reached,
    peer: () => peer,
    bytesRead: () => connected?.bytesRead ?? 0,
    close,
  };
}
