import { connectivityState, status, type ServiceError } from "@grpc/grpc-js";
import type { Clock } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { certificateResponse, CREATE_CERTIFICATE_PATH } from "../wire/ca.ts";
import { openChannel } from "../wire/channel.ts";
import { unchanged } from "../wire/grpc-server.ts";
import type { FailureCause, LinkCredentials } from "../wire/link.ts";

const CONNECT_TIMEOUT_MS = 5000;

/** The call did not bring an answer. */
export class CaCallError extends Error {
  readonly failure: FailureCause;
  /** The CA itself said no. */
  readonly answered: boolean;

  constructor(failure: FailureCause, detail: string, answered = false) {
    super(detail);
    this.failure = failure;
    this.answered = answered;
  }
}

export interface CaCall {
  readonly address: string;
  readonly credentials: LinkCredentials;
  readonly request: Buffer;
  readonly timeoutMs: number;
}

function toCallError(error: ServiceError): CaCallError {
  return new CaCallError("closed", error.details, error.code !== status.UNAVAILABLE);
}

/** One signing call, on a connection of its own. Resolves to the elements of the chain. */
export async function callCa(call: CaCall, clock: Clock, signal: AbortSignal): Promise<readonly string[]> {
  signal.throwIfAborted();
  const { client, metadata } = openChannel(call.address, call.credentials);
  const cleanUps = [() => client.close()];
  try {
    const answer = await new Promise<Buffer>((resolve, reject) => {
      const pending = client.makeUnaryRequest(
        CREATE_CERTIFICATE_PATH,
        unchanged,
        unchanged,
        call.request,
        metadata,
        (error, bytes) => (error ? reject(toCallError(error)) : resolve(bytes ?? Buffer.alloc(0))),
      );
      const cancel = (): void => pending.cancel();
      signal.addEventListener("abort", cancel);
      const giveUpUnlessConnected = (): void => {
        if (client.getChannel().getConnectivityState(false) === connectivityState.READY) return;
        reject(new CaCallError("timeout", `no connection within ${formatDuration(CONNECT_TIMEOUT_MS)}`));
      };
      const giveUp = (): void =>
        reject(new CaCallError("silent", `no answer within ${formatDuration(call.timeoutMs)}`));
      cleanUps.unshift(
        cancel,
        () => signal.removeEventListener("abort", cancel),
        clock.after(CONNECT_TIMEOUT_MS, giveUpUnlessConnected),
        clock.after(call.timeoutMs, giveUp),
      );
    });
    return certificateResponse.decode(answer).certChain;
  } finally {
    for (const cleanUp of cleanUps) cleanUp();
  }
}
