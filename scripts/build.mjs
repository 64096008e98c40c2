// Bundles the launcher and one file for each command, so that `proxy` never pays for the code of the others.
import { chmod, readdir, writeFile } from "node:fs/promises";
import path from "node:path";
import { build } from "esbuild";
import { envoyDescriptorForEsbuild } from "./envoy-descriptor.mjs";
import { thirdPartyNotices } from "./notices.mjs";
import { rawImports } from "./raw-imports.mjs";

const root = path.resolve(import.meta.dirname, "..");

async function commandEntryPoints() {
  const files = await readdir(path.join(root, "src/cli"));
  return files
    .filter((file) => file.endsWith(".ts"))
    .map((file) => ({ in: `src/cli/${file}`, out: `commands/${path.basename(file, ".ts")}` }));
}

const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: [{ in: "src/main.ts", out: "holdfast" }, ...(await commandEntryPoints())],
  outdir: "dist",
  outExtension: { ".js": ".cjs" },
  bundle: true,
  platform: "node",
  target: "node20.19",
  format: "cjs",
  minify: true,
  metafile: true,
  plugins: [rawImports, envoyDescriptorForEsbuild],
  logLevel: "warning",
});
await chmod(path.join(root, "dist/holdfast.cjs"), 0o755);
await writeFile(path.join(root, "dist/THIRD-PARTY-NOTICES.txt"), await thirdPartyNotices(root, [metafile]));
