import { connectivityState, status } from "@grpc/grpc-js";
import type { Clock } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { certificateResponse, CREATE_CERTIFICATE_PATH } from "../wire/ca.ts";
import { openChannel } from "../wire/channel.ts";
import { classifyFailure, type CallEnding, type Failure } from "../wire/failure.ts";
import { unchanged } from "../wire/grpc-server.ts";
import type { LinkCredentials } from "../wire/link.ts";

const CONNECT_TIMEOUT_MS = 5000;

export interface CaCall {
  readonly address: string;
  readonly credentials: LinkCredentials;
  readonly request: Buffer;
  readonly timeoutMs: number;
}

export type CaReply = { readonly chain: readonly string[] } | Failure;

/** One signing call, on a connection of its own. Rejects on unusable credentials, or an answer that is not one. */
export async function callCa(call: CaCall, clock: Clock, signal: AbortSignal): Promise<CaReply> {
  signal.throwIfAborted();
  const { client, metadata, reached, close } = openChannel(call.address, call.credentials);
  const cleanUps = [close];
  const ending = await new Promise<Buffer | CallEnding>((resolve) => {
    const { request, timeoutMs } = call;
    const pending = client.makeUnaryRequest(
      CREATE_CERTIFICATE_PATH,
      unchanged,
      unchanged,
      request,
      metadata,
      (error, bytes) => resolve(error ?? bytes ?? Buffer.alloc(0)),
    );
    const giveUp = (what: string, afterMs: number): void => {
      resolve({ code: status.DEADLINE_EXCEEDED, details: `no ${what} within ${formatDuration(afterMs)}` });
    };
    const isConnected = (): boolean => client.getChannel().getConnectivityState(false) === connectivityState.READY;
    const cancel = (): void => pending.cancel();
    signal.addEventListener("abort", cancel);
    cleanUps.unshift(
      cancel,
      () => signal.removeEventListener("abort", cancel),
      clock.after(CONNECT_TIMEOUT_MS, () => isConnected() || giveUp("connection", CONNECT_TIMEOUT_MS)),
      clock.after(timeoutMs, () => giveUp("answer", timeoutMs)),
    );
  }).finally(() => cleanUps.forEach((cleanUp) => cleanUp()));
  if (Buffer.isBuffer(ending)) return { chain: certificateResponse.decode(ending).certChain };
  return classifyFailure(ending, reached());
}
