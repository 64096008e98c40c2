// Brings docs/settings.md in line with the declarations that the parser uses.
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import path from "node:path";
import { build } from "esbuild";
import { refreshPage, SETTINGS_PAGE } from "./page.mjs";

/** Node 20 cannot import TypeScript, so the tables and the declarations are bundled first. */
async function loadTables() {
  const directory = await mkdtemp(path.join(tmpdir(), "holdfast-settings-"));
  try {
    const outfile = path.join(directory, "tables.cjs");
    const entryPoints = [path.join(import.meta.dirname, "tables.mjs")];
    await build({ entryPoints, outfile, bundle: true, platform: "node", logLevel: "warning" });
    return createRequire(import.meta.url)(outfile);
  } finally {
    await rm(directory, { recursive: true });
  }
}

await writeFile(SETTINGS_PAGE, await refreshPage(await readFile(SETTINGS_PAGE, "utf8"), await loadTables()));
