import type { status } from "@grpc/grpc-js";
import type { XdsStatus } from "../wire/agent-status.ts";
import type { Variant } from "../wire/discovery.ts";
import type { ClientIdentity } from "./client-identity.ts";
import type { ClientListener, ClientStream } from "./client-stream.ts";
import type { Request, Response } from "./core/messages.ts";
import type { Session } from "./core/session.ts";

/**
 * Changes what the workload's Envoy is sent, while its session still sees one Envoy that has the control plane's
 * config. A stage lives as long as the agent, and so outlives Envoy's streams.
 */
export interface Stage {
  /**
   * For each new stream, once the one before has ended. The stream's first request then arrives as any other does, and
   * the first that the stage passes on must carry its node. A stage with nothing to do gives `stream` back.
   */
  wrap(stream: ClientStream, client: ClientIdentity, node: Uint8Array): ClientStream;
  /** The agent has started an Envoy, which therefore holds nothing. */
  envoyStarted?(): void;
  /** The control plane has come or gone, the config has another source, or a hold overrules other endpoints. */
  sessionChanged?(status: XdsStatus, overruled: Session["overruledEndpoints"]): void;
  /** Adds to what the session reports. */
  status?(status: XdsStatus): XdsStatus;
  stop?(): void;
}

/** What a stage hears of Envoy's stream: requests from Envoy, and responses from the session. */
export type StreamEvent =
  | { readonly kind: "request"; readonly request: Request }
  | { readonly kind: "response"; readonly response: Response; readonly nonce: string }
  | { readonly kind: "disconnected" };

/** Turns what either side says into events for a stage, which then says what goes on. */
export class StagedStream implements ClientStream, ClientListener {
  readonly variant: Variant;
  /** The session's side. */
  listener: ClientListener | undefined;
  private readonly client: ClientStream;
  private readonly dispatch: (event: StreamEvent) => void;

  constructor(client: ClientStream, dispatch: (event: StreamEvent) => void) {
    this.variant = client.variant;
    this.client = client;
    this.dispatch = dispatch;
    client.listener = this;
  }

  request(request: Request): void {
    this.dispatch({ kind: "request", request });
  }

  respond(response: Response, nonce: string): void {
    this.dispatch({ kind: "response", response, nonce });
  }

  ended(): void {
    this.dispatch({ kind: "disconnected" });
    this.listener?.ended();
  }

  toSession(request: Request): void {
    this.listener?.request(request);
  }

  toEnvoy(response: Response, nonce: string): void {
    this.client.respond(response, nonce);
  }

  congestion(congested: boolean): void {
    this.listener?.congestion(congested);
  }

  close(): void {
    this.client.close();
  }

  refuse(code: status, details: string): void {
    this.client.refuse(code, details);
  }
}
