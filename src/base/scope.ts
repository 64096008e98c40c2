import { describeError } from "./errors.ts";
import type { Logger } from "./log.ts";

/** What a `start...` function resolves to, once it is serving. */
export interface Service {
  /** Resolves when its sockets, timers and background work have ended. */
  stop(): Promise<void>;
}

/** Owns running services, and stops them newest first. */
export class Scope implements Service {
  private readonly services: Service[] = [];
  private readonly log: Logger;

  constructor(log: Logger) {
    this.log = log;
  }

  adopt<Adopted extends Service>(service: Adopted): Adopted {
    this.services.push(service);
    return service;
  }

  /** One service that fails to stop does not keep the others running. */
  async stop(): Promise<void> {
    for (const service of this.services.splice(0).reverse()) {
      await service.stop().catch((error: unknown) => this.log.warn(`while stopping: ${describeError(error)}`));
    }
  }
}
