/** The messages of a file of `proto/` by name, made by `scripts/proto-codecs.mjs` and embedded by the build. */
declare module "*.proto?codecs" {
  const types: Readonly<Record<string, import("./codec.ts").GeneratedType>>;
  export default types;
}
