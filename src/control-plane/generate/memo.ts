/** Equal as plain data. Anything else, such as a buffer, equals only itself. */
export function isSame(left: unknown, right: unknown): boolean {
  if (left === right) return true;
  if (Array.isArray(left) && Array.isArray(right)) {
    return left.length === right.length && left.every((item, index) => isSame(item, right[index]));
  }
  if (!isPlain(left) || !isPlain(right)) return false;
  const [leftNames, rightNames] = [Object.keys(left), Object.keys(right)];
  if (leftNames.length !== rightNames.length) return false;
  // Order counts, since it decides the order of the encoded bytes.
  return leftNames.every((name, index) => name === rightNames[index] && isSame(left[name], right[name]));
}

function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

interface Entry {
  readonly build: unknown;
  input: unknown;
  readonly output: unknown;
  isInUse: boolean;
}

/**
 * What makes a push incremental. Each piece of config is built by a top-level function from one plain value, and is
 * built again only when that value differs. No list of dependencies is kept by hand, so none can be forgotten.
 * Proxies that would get the same piece share it.
 */
export class Memo {
  /** How many pieces have been built, as opposed to reused. */
  builds = 0;
  private readonly entries = new Map<string, Entry[]>();

  /** `name` only narrows the search. `build` must read nothing but its input. */
  get<Input, Output>(name: string, build: (input: Input) => Output, input: Input): Output {
    const candidates = this.entries.get(name) ?? [];
    const found = candidates.find((entry) => entry.build === build && isSame(entry.input, input));
    if (found) {
      // The newer input lets the older mesh be collected, and compares by identity next time.
      found.input = input;
      found.isInUse = true;
      return found.output as Output;
    }
    const output = build(input);
    this.builds++;
    this.entries.set(name, [...candidates, { build, input, output, isInUse: true }]);
    return output;
  }

  /** Runs the work, and forgets each piece that it did not ask for. */
  keepOnlyUsedBy<Result>(work: () => Result): Result {
    for (const candidates of this.entries.values()) for (const entry of candidates) entry.isInUse = false;
    const result = work();
    for (const [name, candidates] of this.entries) {
      const inUse = candidates.filter(({ isInUse }) => isInUse);
      if (inUse.length > 0) this.entries.set(name, inUse);
      else this.entries.delete(name);
    }
    return result;
  }
}
