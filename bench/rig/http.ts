import { callHttp, type HttpRequest, readHttpText } from "../../src/admin/http-client.ts";
import { PATIENCE_MS } from "./wait.ts";

export const LOOPBACK = "127.0.0.1";

/** Throws unless the status is 2xx. */
export function get(port: number, path: string, options: Partial<HttpRequest> = {}): Promise<string> {
  return readHttpText({ host: LOOPBACK, port }, { path, timeoutMs: PATIENCE_MS, ...options });
}

export async function answersOk(port: number, path: string): Promise<boolean> {
  const reply = await callHttp({ host: LOOPBACK, port }, { path, timeoutMs: PATIENCE_MS }).catch(() => undefined);
  return reply?.status === 200;
}
