import { ECDS } from "../../wire/type-urls.ts";
import type { Client } from "./client.ts";
import type { Undo } from "./ledger.ts";
import type { Change, Response } from "./messages.ts";
import type { Offer } from "./offer.ts";
import { isComplete, isSaved } from "./resource-types.ts";
import type { Saved } from "./saved.ts";
import type { Subscription } from "./subscription.ts";

const NOTHING_CHANGED: Undo = new Map();

/** Keeps the offer in step with responses and subscriptions. */
export class Recorder {
  private readonly client: Client;
  private readonly offer: Offer;
  private readonly saved: Saved;

  constructor(client: Client, offer: Offer, saved: Saved) {
    this.client = client;
    this.offer = offer;
    this.saved = saved;
  }

  live(response: Response): Undo {
    const { typeUrl } = response;
    if (!isSaved(typeUrl) || response.malformed) return NOTHING_CHANGED;
    const offered = this.offer.of(typeUrl);
    const undo = this.apply(response, isComplete(this.client.variant, typeUrl));
    offered.answered = true;
    if (typeUrl === ECDS) this.noteFiles(response);
    if (offered.stale.size === 0 || !this.client.subscriptions.get(typeUrl)?.wildcard) return undo;
    // The first answer to a wildcard is the whole set. It names as removed only what the client may hold, which
    // after a hold is not all that was offered.
    const gone = new Map([...offered.stale].map((name) => [name, offered.resources.get(name)]));
    offered.forget(gone.keys());
    return new Map([...undo, ...gone]);
  }

  /** `whole` if it is every resource of its type. */
  replayed(response: Response, whole: boolean): void {
    this.apply(response, whole);
  }

  subscriptionChanged(subscription: Subscription, { opening, dropped }: Change): void {
    const offered = this.offer.find(subscription.typeUrl);
    if (!offered || subscription.wildcard) return;
    const unwanted = opening ? [...offered.resources.keys()].filter((name) => !subscription.names.has(name)) : dropped;
    offered.forget(unwanted);
    if (subscription.typeUrl === ECDS) for (const name of unwanted) this.offer.files.delete(name);
  }

  private apply(response: Response, replaces: boolean): Undo {
    const { typeUrl } = response;
    const subscription = this.client.subscriptions.get(typeUrl);
    const keeps = (name: string): boolean => !subscription || subscription.wildcard || subscription.names.has(name);
    return this.offer.of(typeUrl).apply(response, keeps, replaces, this.saved.latest(typeUrl)?.resources);
  }

  private noteFiles({ resources, files }: Response): void {
    for (const name of resources.keys()) {
      const file = files?.get(name);
      if (file) this.offer.files.set(name, file);
      else this.offer.files.delete(name);
    }
  }
}
