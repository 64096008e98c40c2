import type { Problems } from "./problems.ts";
import type { Setting } from "./setting.ts";

export type Variables = Readonly<Record<string, string | undefined>>;

/** Reads declared settings from a record of variables. */
export class Environment {
  readonly variables: Variables;
  private readonly problems: Problems;

  constructor(variables: Variables, problems: Problems) {
    this.variables = variables;
    this.problems = problems;
  }

  /**
   * A bad value of ours stops the start. A bad value of Istio's warns and takes the default, as it does in
   * pilot-agent: a Pod that starts with that agent must start with this one.
   */
  get<Value>(setting: Setting<Value>): Value {
    const given = this.variables[setting.name];
    const value = given === undefined ? undefined : setting.parse(given);
    if (value !== undefined) return value;
    if (given) this.reportBadValue(setting, given);
    const fallback = setting.parse(setting.defaultText);
    if (fallback === undefined) throw new Error(`the default of ${setting.name} is not ${setting.expected}`);
    return fallback;
  }

  isSet(setting: Setting<unknown>): boolean {
    return this.variables[setting.name] !== undefined;
  }

  /** The variables whose names start with the prefix, keyed by the rest of the name. */
  withPrefix(prefix: string): Map<string, string> {
    const found = new Map<string, string>();
    for (const [name, value] of Object.entries(this.variables)) {
      if (name.startsWith(prefix) && value !== undefined) found.set(name.slice(prefix.length), value);
    }
    return found;
  }

  private reportBadValue({ name, expected, defaultText }: Setting<unknown>, given: string): void {
    const found = { source: `variable ${name}`, message: `expected ${expected}, found ${JSON.stringify(given)}` };
    const fallback = defaultText || "empty";
    if (name.startsWith("HOLDFAST_")) {
      this.problems.error({ ...found, remedy: `Correct it, or unset it for the default (${fallback}).` });
    } else {
      this.problems.warn({ ...found, remedy: `The default (${fallback}) applies until you correct it.` });
    }
  }
}
