import { Command, CommanderError } from "commander";
import { AgentError, describeError, EXIT_FAILURE } from "../../base/errors.ts";
import { COMMANDS, type CommandName } from "./catalog.ts";

/** What each file of `cli/` exports as `run`. It resolves to the exit code. */
export type Run = (args: readonly string[]) => Promise<number>;

export function newCommand(name: CommandName): Command {
  return new Command(`holdfast ${name}`)
    .description(COMMANDS[name])
    .showHelpAfterError(`Run "holdfast ${name} --help" for usage.`)
    .exitOverride();
}

/** An action reports failure by throwing an {@link AgentError}, or by setting `process.exitCode`. */
export function runner(command: () => Command, failureCode = EXIT_FAILURE): Run {
  return async (args) => {
    try {
      await command().parseAsync(args, { from: "user" });
      return Number(process.exitCode ?? 0);
    } catch (error) {
      // Commander has already printed its own errors, and the help.
      if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : failureCode;
      const isBug = error instanceof Error && !(error instanceof AgentError);
      process.stderr.write(`Error: ${isBug ? error.stack : describeError(error)}\n`);
      return (error instanceof AgentError ? error.exitCode : undefined) ?? failureCode;
    }
  };
}
