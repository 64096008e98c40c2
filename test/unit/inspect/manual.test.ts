import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { projectPath, readProjectFile } from "../../support/monitoring.ts";

const captured = (text, pattern) => [...text.matchAll(pattern)].map(([, group]) => group);

/** The quoted words with a hyphen on each line of the doctor's source that sets a `code`. */
function findingCodes() {
  const files = readdirSync(projectPath("src/inspect/doctor"));
  const source = files.map((file) => readProjectFile(`src/inspect/doctor/${file}`)).join("");
  return new Set(captured(captured(source, /\bcode: (.*)/g).join(), /"([a-z]+(?:-[a-z]+)+)"/g));
}

test("the manual's table has the doctor's codes, and the runbook names no other", () => {
  const codes = new Set([...findingCodes(), "warming-cluster", "warming-listener"]);
  const [, table] = /^\| Code .*?\n(.*?)\n\n/ms.exec(readProjectFile("docs/on-call-tools.md"));
  const firstColumn = captured(table, /^\|(.*?)\|/gm).join();
  expect(new Set(captured(firstColumn, /`(.+?)`/g))).toEqual(codes);

  const otherNames = ["permission-denied", "istio-ca-root-cert", "istio-data"];
  const named = captured(readProjectFile("docs/runbook.md"), /`([a-z]+(?:-[a-z]+)+)`/g);
  expect(named.filter((name) => !codes.has(name) && !otherNames.includes(name))).toEqual([]);
});
