import { Client } from "./client.ts";
import { Link } from "./link.ts";
import { Offer } from "./offer.ts";
import { Recorder } from "./recorder.ts";
import { Rejections } from "./rejections.ts";
import { Saved } from "./saved.ts";
import { Sender } from "./sender.ts";
import { Step, type SessionOptions } from "./step.ts";

/** The bookkeeping of one session, which its policies share: checkpoints, replay, the guard and holds. */
export interface Parts {
  readonly step: Step;
  readonly options: SessionOptions;
  readonly client: Client;
  readonly link: Link;
  readonly offer: Offer;
  readonly saved: Saved;
  readonly recorder: Recorder;
  readonly sender: Sender;
  readonly rejections: Rejections;
}

export function createParts(options: SessionOptions): Parts {
  const step = new Step();
  const client = new Client(step, options);
  const offer = new Offer();
  const saved = new Saved();
  const recorder = new Recorder(client, offer, saved);
  const sender = new Sender(client, offer, recorder);
  const link = new Link({ step, options, client, offer });
  return { step, options, client, link, offer, saved, recorder, sender, rejections: new Rejections(step) };
}
