import fc from "fast-check";
import { expect, test } from "vitest";
import { parsePodFile, unquoteGo } from "../../../src/config/pod-files.ts";
import { Problems } from "../../../src/config/problems.ts";

test.for([
  [String.raw`"a\tb\n\"c\"\\"`, 'a\tb\n"c"\\'],
  [String.raw`"\a\v\x00"`, "\x07\v\0"],
  [String.raw`"\xc3\xa9 \303\251 \u00e9 é"`, "é é é é"],
  [String.raw`"\U0001f600"`, "😀"],
  [String.raw`"\\n"`, "\\n"],
  ["`raw\\n`", "raw\\n"],
  ['""', ""],
])("Go's %s is read", ([literal, expected]) => {
  expect(unquoteGo(literal)).toBe(expected);
});

test.for(['"', "bare", '"a"b"', String.raw`"\q"`, String.raw`"a\"`, String.raw`"\U00110000"`, String.raw`"\x4"`])(
  "%s is not a Go string",
  (literal) => expect(unquoteGo(literal)).toBeUndefined(),
);

test("any text survives being spelled byte by byte", () => {
  fc.assert(
    fc.property(fc.string({ unit: "grapheme" }), (text) => {
      expect(unquoteGo(`"${Buffer.from(text).toString("hex").replace(/../g, "\\x$&")}"`)).toBe(text);
    }),
  );
});

test("a bad line costs that line alone, and is named", () => {
  const problems = new Problems();
  const labels = parsePodFile('app="web"\n\nversion=v1\nquery = "a=b" \n__proto__="x"', "labels", problems);
  expect(Object.entries(labels)).toEqual([
    ["app", "web"],
    ["query", "a=b"],
    ["__proto__", "x"],
  ]);
  expect([...problems.warnings]).toEqual([expect.stringMatching(/^file labels, line 3: expected key="value"/)]);
});
