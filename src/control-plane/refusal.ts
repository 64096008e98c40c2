import { status } from "@grpc/grpc-js";
import { describeError, errorCode } from "../base/errors.ts";

const STATUS_BY_ERROR_CODE = new Map([
  ["BAD_NODE", status.INVALID_ARGUMENT],
  ["BAD_CSR", status.INVALID_ARGUMENT],
  ["BAD_LIFETIME", status.INVALID_ARGUMENT],
  ["UNAUTHENTICATED", status.UNAUTHENTICATED],
  ["WRONG_IDENTITY", status.PERMISSION_DENIED],
]);

/** The status that istiod would end a call with for this error. */
export function statusOf(error: unknown): { code: status; details: string } {
  return { code: STATUS_BY_ERROR_CODE.get(errorCode(error) ?? "") ?? status.INTERNAL, details: describeError(error) };
}
