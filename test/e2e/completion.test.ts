import { beforeAll, expect, test } from "vitest";
import { holdfast } from "../support/command.ts";
import { succeed } from "../support/run-program.ts";

/** Does what bash does at a Tab: sets the words, and calls the function that is registered for the command. */
const PRESS_TAB = `
  eval "$SCRIPT"
  COMP_WORDS=(holdfast "$@")
  COMP_CWORD=$#
  [[ $(complete -p holdfast) =~ -F\\ ([^ ]+) ]] && "\${BASH_REMATCH[1]}"
  echo "\${COMPREPLY[*]}"`;

let script;
beforeAll(async () => {
  const { code, stdout, stderr } = await holdfast(["completion", "bash"]);
  expect(code, stderr).toBe(0);
  script = stdout;
});

test.for([
  ["pro", "proxy proxy-config"],
  ["proxy-config cl", "clusters"],
  ["pc ro", "routes"],
  ["pc clusters --fq", "--fqdn"],
  ["pin 3 --fo", "--for"],
  ["control-plane to", "token"],
  ["completion z", "zsh"],
  ["status --fo", ""],
  ["nonsense --", ""],
])("in bash, holdfast %s completes to '%s'", async ([typed, offered]) => {
  const env = { PATH: process.env.PATH, SCRIPT: script };
  expect(await succeed(["bash", "--norc", "-c", PRESS_TAB, "bash", ...typed.split(" ")], { env })).toBe(`${offered}\n`);
});

test("an unknown shell is refused, with the ones that there are", async () => {
  const { code, stderr } = await holdfast(["completion", "csh"]);
  expect(code).not.toBe(0);
  expect(stderr).toContain("bash, zsh, fish");
});
