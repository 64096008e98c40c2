// Flags as Istio's Go programs read them, where that differs from Commander.
import { InvalidArgumentError, Option, type Command } from "commander";
import { parseBoolean } from "../../config/setting.ts";

export function wholeNumber(text: string): number {
  if (!/^[+-]?\d{1,10}$/.test(text)) throw new InvalidArgumentError("Expected a whole number.");
  return Number(text);
}

function trueOrFalse(text: string): boolean {
  const value = parseBoolean(text);
  if (value === undefined) throw new InvalidArgumentError("Expected true or false.");
  return value;
}

/** Adds a flag that is written `--name`, `--name=true` or `--name=false`, and never takes the next argument. */
export function addSwitch(command: Command, flags: string, description: string): Command {
  const option = new Option(flags, description).argParser(trueOrFalse);
  // Commander reads `=value` only for an optional value, which it would also look for in the next argument.
  option.optional = true;
  const spellOut = (arg: string): string => {
    if (arg === option.long || arg === option.short) return `${option.long}=true`;
    return option.short && arg.startsWith(`${option.short}=`) ? `${option.long}${arg.slice(option.short.length)}` : arg;
  };
  const parseOptions = command.parseOptions.bind(command);
  command.parseOptions = (args) => parseOptions(args.map(spellOut));
  return command.addOption(option);
}
