import type { Resources, StoredResource } from "../../../snapshot/snapshot.ts";
import type { Status } from "../../../wire/standard.ts";
import { pick, type Request, type Response } from "../../core/messages.ts";
import type { Emit } from "./effects.ts";

/** With Envoy's reason for a NACK, or nothing for an ACK. */
export type OnAck = (error?: Status) => void;

interface Offer {
  readonly find: (name: string) => StoredResource | undefined;
  readonly onSent?: (resources: Resources) => void;
  readonly onAck: (resources: Resources, error?: Status) => void;
}

interface Owed {
  readonly nonce: string;
  unackedParts: number;
  error?: Status | undefined;
}

/** A response of the stage's own making. */
export function localResponse(
  typeUrl: string,
  version: string,
  resources: Resources,
  removed: string[] = [],
): Response {
  return { typeUrl, version, nonce: "", resources, removed };
}

/** The responses that Envoy has yet to ACK, and the ACKs that the session is owed, on the current stream. */
export class Exchange {
  private readonly unacked = new Map<string, OnAck>();
  private readonly owed = new Map<string, Owed[]>();
  private readonly versions = new Map<string, string>();
  private responses = 0;
  private readonly emit: Emit;

  constructor(emit: Emit) {
    this.emit = emit;
  }

  beginStream(): void {
    this.unacked.clear();
    this.owed.clear();
  }

  /**
   * The session gets the ACK of `response` once the result has been called for each of the `parts` that Envoy is
   * sent of it, and never before that of an earlier one. It is a NACK if any part's is.
   */
  owe({ typeUrl, version }: Response, nonce: string, parts: number): OnAck {
    const queue = this.owed.get(typeUrl) ?? [];
    const owed: Owed = { nonce, unackedParts: parts };
    this.owed.set(typeUrl, queue);
    this.versions.set(typeUrl, version);
    queue.push(owed);
    this.pay(typeUrl, queue);
    return (error) => {
      owed.error ??= error;
      owed.unackedParts--;
      this.pay(typeUrl, queue);
    };
  }

  /** Of the latest response of the type. */
  versionOf(typeUrl: string): string {
    return this.versions.get(typeUrl) ?? "";
  }

  send(response: Response, onAck: OnAck, nonce = `on-demand-${++this.responses}`): void {
    this.unacked.set(nonce, onAck);
    this.emit({ kind: "respond", response, nonce });
  }

  /** Sends resources from memory. One bad one can spoil a whole response, so after a NACK each goes again alone. */
  offer(typeUrl: string, names: readonly string[], offer: Offer): void {
    const resources = pick(names, offer.find);
    if (resources.size === 0) return;
    this.send(localResponse(typeUrl, this.versionOf(typeUrl), resources), (error) => {
      if (!error || resources.size === 1) return offer.onAck(resources, error);
      for (const name of resources.keys()) this.offer(typeUrl, [name], offer);
    });
    offer.onSent?.(resources);
  }

  /** Takes the ACK or NACK that a request may carry. */
  takeAck({ nonce = "", error }: Request): void {
    const onAck = this.unacked.get(nonce);
    this.unacked.delete(nonce);
    onAck?.(error);
  }

  private pay(typeUrl: string, queue: Owed[]): void {
    for (let next = queue[0]; next?.unackedParts === 0; next = queue[0]) {
      queue.shift();
      this.emit({ kind: "request", request: { typeUrl, nonce: next.nonce, error: next.error } });
    }
  }
}
