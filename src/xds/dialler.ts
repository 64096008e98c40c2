import type { ClientDuplexStream, StatusObject } from "@grpc/grpc-js";
import type { Cancel, Clock } from "../base/clock.ts";
import type { XdsConfig } from "../config/areas/xds.ts";
import { openChannel, type Channel } from "../wire/channel.ts";
import { ADS_PATHS, type Variant } from "../wire/discovery.ts";
import { unchanged } from "../wire/grpc-server.ts";
import type { CredentialSource, LinkCredentials } from "../wire/link.ts";

/** Envoy asks within a fraction of this, unless its container is starved. */
const EARLY_STREAM_MS = 2000;

/** An ADS stream, on a connection of its own. */
export interface Dialled {
  readonly address: string;
  readonly variant: Variant;
  readonly credentials: LinkCredentials;
  readonly channel: Channel;
  readonly call: ClientDuplexStream<Buffer, Buffer>;
  readonly ended: Promise<StatusObject>;
}

/** Opens streams to control planes. Dialling throws on unusable credentials. */
export class Dialler {
  private early: Dialled | undefined;
  private cancelExpiry: Cancel | undefined;
  private readonly config: XdsConfig;
  private readonly credentials: CredentialSource;
  private readonly clock: Clock;

  constructor(config: XdsConfig, credentials: CredentialSource, clock: Clock) {
    this.config = config;
    this.credentials = credentials;
    this.clock = clock;
  }

  /**
   * Gets the handshake and the check of our token over with while Envoy boots. The next dial is given this stream even
   * if it has failed, so that a control plane that is overloaded is not asked twice.
   */
  dialEarly(address: string, variant: Variant): void {
    try {
      this.early = this.dial(address, variant);
      this.cancelExpiry = this.clock.after(EARLY_STREAM_MS, () => this.dropEarly());
    } catch {
      // The next dial will fail alike, and report it.
    }
  }

  dial(address: string, variant: Variant): Dialled {
    const { early } = this;
    const fits = early?.address === address && early.variant === variant;
    if (fits) this.early = undefined;
    this.dropEarly();
    return fits ? early : this.dialWith(address, variant, this.credentials(address));
  }

  dialWith(address: string, variant: Variant, credentials: LinkCredentials): Dialled {
    const { maxResponseBytes, keepalive, proxyVariables } = this.config;
    const options = {
      "grpc.max_receive_message_length": maxResponseBytes,
      "grpc.keepalive_time_ms": keepalive.intervalMs,
      "grpc.keepalive_timeout_ms": keepalive.timeoutMs,
    };
    const channel = openChannel(address, credentials, options, proxyVariables);
    const call = channel.client.makeBidiStreamRequest(ADS_PATHS[variant], unchanged, unchanged, channel.metadata);
    // The status says the same, and also comes when the stream ends in good order.
    call.on("error", () => undefined);
    const ended = new Promise<StatusObject>((resolve) => call.once("status", resolve));
    return { address, variant, credentials, channel, call, ended };
  }

  dropEarly(): void {
    this.cancelExpiry?.();
    this.early?.call.cancel();
    this.early?.channel.close();
    this.early = undefined;
  }
}
