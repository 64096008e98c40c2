import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { writeToStream } from "../../../src/cli/support/log-targets.ts";
import { until } from "../../support/until.ts";

test("lines that nobody reads are kept up to a limit, and the rest are counted", async () => {
  const [stream, losses] = [new PassThrough(), []];
  const write = writeToStream(stream, (lines) => losses.push(lines));
  const line = `${"x".repeat(1023)}\n`;
  for (let count = 0; count < 5000; count++) write(line);
  expect(stream.writableLength).toBe(2 ** 20);

  let read = "";
  stream.on("data", (chunk) => (read += chunk));
  await until(() => expect(losses).toEqual([5000 - read.length / line.length]));
  write("afterwards\n");
  await until(() => expect(read).toMatch(/x\nafterwards\n$/));
});
