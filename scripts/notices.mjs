import { readdir, readFile } from "node:fs/promises";
import path from "node:path";

/** Its copies of Envoy's proto files become the schema that some commands embed, without passing through esbuild. */
const SCHEMA_SOURCE = "node_modules/@grpc/grpc-js-xds";

/** @param {string} input */
function packageDirectoryOf(input) {
  return /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? [];
}

/** @param {string} directory */
async function noticeOf(directory) {
  const { name, version, license } = JSON.parse(await readFile(path.join(directory, "package.json"), "utf8"));
  const files = (await readdir(directory)).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
  const texts = await Promise.all(files.map((file) => readFile(path.join(directory, file), "utf8")));
  return [`${name} ${version}, under ${license}`, ...texts.map((text) => text.trim())].join("\n\n");
}

/**
 * The licences of the packages that esbuild's metafiles show to be in the bundles.
 * @param {string} root
 * @param {import("esbuild").Metafile[]} metafiles
 */
export async function thirdPartyNotices(root, metafiles) {
  const inputs = metafiles.flatMap((metafile) => Object.keys(metafile.inputs));
  const directories = [...new Set([...inputs.flatMap(packageDirectoryOf), SCHEMA_SOURCE])].sort();
  const notices = await Promise.all(directories.map((directory) => noticeOf(path.resolve(root, directory))));
  const heading =
    "Holdfast bundles the packages below. Where one offers a choice of licences, it is used under the first.\n" +
    "Envoy's API definitions, under Apache-2.0, come by way of @grpc/grpc-js-xds.\n" +
    "Two files of @grpc/grpc-js, stream-decoder.js and server-interceptors.js, are changed so as to copy less.\n" +
    "One file of @grpc/proto-loader, index.js, is changed so as to build no descriptors.";
  return [heading, ...notices].join(`\n\n${"-".repeat(80)}\n\n`) + "\n";
}
