/** What pilot-agent exits with after a start-up error or a failed command. */
export const EXIT_FAILURE = 255;

export interface AgentErrorOptions {
  /** What the reader should do, as a sentence. */
  readonly remedy?: string;
  readonly exitCode?: number;
  readonly cause?: unknown;
}

/** A failure that we expected and can explain. Anything else that is thrown is a bug, and is shown with its stack. */
export class AgentError extends Error {
  readonly code: string;
  readonly remedy: string | undefined;
  readonly exitCode: number | undefined;

  constructor(code: string, message: string, options: AgentErrorOptions = {}) {
    super(message, { cause: options.cause });
    this.code = code;
    this.remedy = options.remedy;
    this.exitCode = options.exitCode;
  }
}

/** The cause and, where there is one, the remedy. */
export function describeError(error: unknown): string {
  if (error instanceof AgentError && error.remedy) return `${error.message}. ${error.remedy}`;
  // A connection that failed on both address families has no message of its own.
  if (error instanceof AggregateError && !error.message) return error.errors.map(describeError).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** The code of a system error, such as `ENOENT`, or of an {@link AgentError}. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
