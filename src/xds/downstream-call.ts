import { status, type ServerDuplexStream } from "@grpc/grpc-js";
import { describeError } from "../base/errors.ts";
import type { Variant } from "../wire/discovery.ts";
import type { ClientListener, ClientStream } from "./client-stream.ts";
import { readRequest } from "./codec/requests.ts";
import { writeResponse } from "./codec/responses.ts";
import type { Request, Response } from "./core/messages.ts";
import type { XdsMetrics } from "./metrics.ts";

/** With more than this unsent, the control plane is not read until all of it has gone. */
const CONGESTED_BYTES = 8 * 1024 * 1024;

/** One client's ADS stream. It is always read, however much waits to be written. */
export class DownstreamCall implements ClientStream {
  readonly variant: Variant;
  listener: ClientListener | undefined;
  private unsentBytes = 0;
  private congested = false;
  private ended = false;
  private readonly call: ServerDuplexStream<Buffer, Buffer>;
  private readonly metrics: Pick<XdsMetrics, "downstreamEnded">;
  private readonly onSent: (() => void) | undefined;

  constructor(
    call: ServerDuplexStream<Buffer, Buffer>,
    variant: Variant,
    metrics: Pick<XdsMetrics, "downstreamEnded">,
    onSent?: () => void,
  ) {
    this.call = call;
    this.variant = variant;
    this.metrics = metrics;
    this.onSent = onSent;
    call.on("data", (bytes: Buffer) => this.receive(bytes));
    call.on("end", () => this.close());
    call.on("cancelled", () => this.finish("cancelled"));
  }

  respond(response: Response, nonce: string): void {
    if (this.ended) return;
    const bytes = writeResponse(this.variant, response, nonce);
    const size = bytes.length;
    this.unsentBytes += size;
    this.call.write(bytes, () => {
      this.unsentBytes -= size;
      if (this.unsentBytes === 0) this.setCongested(false);
      this.onSent?.();
    });
    if (this.unsentBytes > CONGESTED_BYTES) this.setCongested(true);
  }

  /** With status OK, as pilot-agent ends a stream that a newer one replaces. */
  close(): void {
    if (!this.ended) this.call.end();
    this.finish("cancelled");
  }

  refuse(code: status, details: string): void {
    if (!this.ended) this.call.emit("error", { code, details });
    this.finish("error");
  }

  private receive(bytes: Buffer): void {
    if (this.ended) return;
    let request: Request;
    try {
      request = readRequest(this.variant, bytes);
    } catch (error) {
      return this.refuse(status.INVALID_ARGUMENT, `the request cannot be decoded: ${describeError(error)}`);
    }
    if (request.typeUrl === "") return this.refuse(status.INVALID_ARGUMENT, "the request has no type URL");
    this.listener?.request(request);
  }

  private setCongested(congested: boolean): void {
    if (this.ended || this.congested === congested) return;
    this.congested = congested;
    this.listener?.congestion(congested);
  }

  private finish(how: "cancelled" | "error"): void {
    if (this.ended) return;
    this.ended = true;
    this.metrics.downstreamEnded(how);
    this.listener?.ended();
  }
}
