// YAML and JSON text as plain values, with the line of any field on request.
import { CORE_SCHEMA, EVENT_ID, getScalarValue, loadAll, mergeTag, parseEvents, YAMLException } from "js-yaml";
import { isObject } from "../../config/json.ts";
import type { FieldPath } from "./finding.ts";

/** Aliases may grow a file to this many times its size, plus the allowance. */
const MOST_EXPANSION = 4;
const EXPANSION_ALLOWANCE = 1_000_000;
const MOST_DEPTH = 100;

export class UnreadableText extends Error {
  readonly line: number | undefined;

  constructor(message: string, line?: number) {
    super(message);
    this.line = line;
  }
}

/** Spells out aliases, within a budget, and drops null fields as the Kubernetes API server does. */
function expand(documents: unknown[], textLength: number): unknown[] {
  let budget = textLength * MOST_EXPANSION + EXPANSION_ALLOWANCE;
  const copy = (value: unknown, depth: number): unknown => {
    budget -= typeof value === "string" ? value.length + 1 : 1;
    if (budget < 0 || depth > MOST_DEPTH) {
      throw new UnreadableText("its aliases expand too far. Write the repeated parts out, or remove them.");
    }
    if (Array.isArray(value)) return value.map((item) => copy(item, depth + 1));
    if (!isObject(value)) return value;
    const fields = Object.entries(value).filter(([, field]) => field !== null);
    return Object.fromEntries(fields.map(([name, field]) => [name, copy(field, depth + 1)]));
  };
  return documents.map((document) => copy(document, 0));
}

/** One value for each document, with `null` for an empty one. Throws {@link UnreadableText}. */
export function parseDocuments(text: string): unknown[] {
  try {
    return expand(loadAll(text, { schema: CORE_SCHEMA.withTags(mergeTag) }), text.length);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const message = `${error.reason}. Correct the YAML on this line or just before it.`;
    throw new UnreadableText(message, error.mark && error.mark.line + 1);
  }
}

interface LineTree {
  readonly line: number;
  readonly children: Map<string | number, LineTree>;
}

interface OpenNode {
  readonly tree: LineTree;
  readonly isMapping: boolean;
  /** The key whose value comes next. */
  key?: { readonly name: string; readonly line: number };
}

/** For offsets that never decrease. */
function lineCounter(text: string): (offset: number) => number {
  let line = 1;
  let nextBreak = text.indexOf("\n");
  return (offset) => {
    for (; nextBreak !== -1 && nextBreak < offset; line++) nextBreak = text.indexOf("\n", nextBreak + 1);
    return line;
  };
}

function buildLineTree(text: string): LineTree {
  const lineAt = lineCounter(text);
  const root: OpenNode = { tree: { line: 1, children: new Map() }, isMapping: false };
  const open: OpenNode[] = [];
  for (const event of parseEvents(text, {})) {
    const parent = open.at(-1) ?? root;
    if (event.type === EVENT_ID.DOCUMENT) open.push(root);
    else if (event.type === EVENT_ID.POP) open.pop();
    else {
      const isScalar = event.type === EVENT_ID.SCALAR;
      const line = lineAt(isScalar ? event.valueStart : "start" in event ? event.start : event.anchorStart);
      const tree: LineTree = { line: parent.key?.line ?? line, children: new Map() };
      if (parent.isMapping && !parent.key) {
        parent.key = { name: isScalar ? getScalarValue(text, event) : "", line };
      } else {
        parent.tree.children.set(parent.key?.name ?? parent.tree.children.size, tree);
        parent.key = undefined;
      }
      if ("start" in event) open.push({ tree, isMapping: event.type === EVENT_ID.MAPPING });
    }
  }
  return root.tree;
}

/**
 * Gives the line of a path that starts with a document's index, or of its nearest ancestor that was written.
 * Most files have nothing to report, so the text is read again only when a line is first asked for.
 */
export function lineFinder(text: string): (path: FieldPath) => number {
  let root: LineTree | undefined;
  return (path) => {
    let tree = (root ??= buildLineTree(text));
    for (const step of path) {
      const child = tree.children.get(step);
      if (!child) break;
      tree = child;
    }
    return tree.line;
  };
}
