import { describeError } from "../base/errors.ts";
import type { Variant } from "../wire/discovery.ts";
import type { ExtensionRewriter } from "../wire/extension-rewriter.ts";
import { ECDS } from "../wire/type-urls.ts";
import type { AgentResources } from "./agent-resources.ts";
import type { Response } from "./core/messages.ts";
import { rewriteExtensions } from "./extensions.ts";

/** With `error`, the agent could not use the response. */
export interface Prepared {
  readonly response: Response;
  readonly error?: string;
}

/** Does the agent's own work on a response: rewrites extension configs, and delivers name tables and trust bundles. */
export class Preparer {
  private rewrites = Promise.resolve();
  private readonly variant: Variant;
  private readonly rewriter: ExtensionRewriter | undefined;
  private readonly agentResources: AgentResources;

  constructor(variant: Variant, rewriter: ExtensionRewriter | undefined, agentResources: AgentResources) {
    this.variant = variant;
    this.rewriter = rewriter;
    this.agentResources = agentResources;
  }

  prepare(response: Response, done: (outcome: Prepared) => void): void {
    const { rewriter, variant } = this;
    if (response.typeUrl !== ECDS || !rewriter) return done(this.deliver(response));
    // A fetch delays only ECDS, and keeps it in order.
    this.rewrites = this.rewrites
      .then(() => rewriteExtensions(rewriter, variant, response))
      .then(
        (rewritten) => done({ response: rewritten }),
        (error: unknown) => done({ response, error: describeError(error) }),
      );
  }

  /** The next stream does not wait for the fetches of the last. */
  reset(): void {
    this.rewrites = Promise.resolve();
  }

  private deliver(response: Response): Prepared {
    try {
      for (const { body } of response.resources.values()) this.agentResources.deliver(response.typeUrl, body, "live");
      return { response };
    } catch (error) {
      return { response, error: describeError(error) };
    }
  }
}
