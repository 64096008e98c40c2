import { boolYaml11Tag, CORE_SCHEMA, loadAll, mergeTag, YAMLException } from "js-yaml";
import { describeError } from "../base/errors.ts";
import type { JsonObject } from "../wire/standard.ts";
import { describeValue, isObject, parseJson } from "./json.ts";
import type { Problems } from "./problems.ts";

/** As Istio reads YAML: `yes` and `off` are booleans, `<<` merges, and a repeated key takes its last value. */
function loadDocuments(text: string): unknown[] {
  const json = parseJson(text);
  if (json !== undefined) return [json];
  return loadAll(text, { schema: CORE_SCHEMA.withTags(boolYaml11Tag, mergeTag), json: true });
}

/** The library's own message quotes the lines around the fault, and they may hold a token. */
function describeSyntaxError(error: unknown): string {
  if (!(error instanceof YAMLException)) return describeError(error);
  return error.mark ? `${error.reason} at line ${error.mark.line + 1}, column ${error.mark.column + 1}` : error.reason;
}

/** Text pasted from a web page or a chat may hold spaces that look right, and that YAML takes for letters. */
function oddSpaceRemedy(text: string): string | undefined {
  const line = text.split("\n").findIndex((content) => /^ *(?:[\w.-]+:)?\u00A0/.test(content));
  return line < 0 ? undefined : `Line ${line + 1} holds a no-break space (U+00A0): type an ordinary one there.`;
}

/** Reads one mapping, in YAML or JSON. Empty text, and text that was reported as a problem, give an empty one. */
export function readMapping(text: string, source: string, problems: Problems): JsonObject {
  let documents: unknown[];
  try {
    documents = loadDocuments(text.replace(/^\uFEFF/, "")).filter((document) => document !== null);
    // An alias can make a cycle, which nothing downstream could walk.
    JSON.stringify(documents);
  } catch (error) {
    const message = `expected YAML or JSON, but ${describeSyntaxError(error).split("\n")[0]}`;
    problems.error({
      source,
      message,
      remedy: oddSpaceRemedy(text) ?? "Correct the syntax, and indent with spaces only.",
    });
    return {};
  }
  const [first = {}] = documents;
  if (documents.length > 1) {
    const message = `only the first of its ${documents.length} YAML documents is read`;
    problems.warn({ source, message, remedy: "Merge them into one." });
  }
  if (isObject(first)) return first;
  const found = typeof first === "string" ? "plain text" : describeValue(first);
  problems.error({
    source,
    message: `expected a mapping of fields, found ${found}`,
    remedy: oddSpaceRemedy(text) ?? 'Write one "name: value" on each line, with a space after the colon.',
  });
  return {};
}
