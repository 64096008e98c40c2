import { createSecureContext } from "node:tls";
import { ChannelCredentials, Client, Metadata, type ChannelOptions } from "@grpc/grpc-js";
import type { LinkCredentials } from "./link.ts";

/** The window decides how fast a large push crosses a link with any delay. */
const FLOW_CONTROL_WINDOW_BYTES = 4 * 1024 * 1024;

const BASE_OPTIONS: ChannelOptions = {
  "grpc-node.flow_control_window": FLOW_CONTROL_WINDOW_BYTES,
  // Both have leaked on long streams.
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
  // Otherwise grpc-js obeys lower-case http_proxy, which Go's gRPC does not.
  "grpc.enable_http_proxy": 0,
  // A connection of its own, without the backoff of an earlier dial.
  "grpc.use_local_subchannel_pool": 1,
  // Otherwise each dial also asks DNS for a TXT record.
  "grpc.service_config_disable_resolution": 1,
};

function channelCredentials({ tls }: LinkCredentials): ChannelCredentials {
  if (!tls) return ChannelCredentials.createInsecure();
  const context = { minVersion: "TLSv1.2" as const, ...tls.limits, ca: tls.roots };
  return ChannelCredentials.createFromSecureContext(
    createSecureContext({ ...context, cert: tls.client?.chain, key: tls.client?.key }),
  );
}

export interface Channel {
  readonly client: Client;
  /** To send with each call. */
  readonly metadata: Metadata;
}

/**
 * A new connection to a control plane. Credentials are fixed when a channel is made, so make one for each dial and
 * close it. grpc-js has no connect timeout: the caller sets its own deadline.
 */
export function openChannel(address: string, credentials: LinkCredentials, options: ChannelOptions = {}): Channel {
  const serverName = credentials.tls && { "grpc.ssl_target_name_override": credentials.tls.serverName };
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(credentials.headers)) metadata.set(name, value);
  const client = new Client(`dns:${address}`, channelCredentials(credentials), {
    ...BASE_OPTIONS,
    ...serverName,
    ...options,
  });
  return { client, metadata };
}
