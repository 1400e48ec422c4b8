// Bundles the library and the command line into `dist`, as Node takes far longer to load many small files than a few.
// They share their chunks, so a backend package that imports "guesthouse" gets the classes that the command line has.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { build } from "rolldown";

/** These load at every start, so only the parts in use are copied in. Every other package is imported as installed. */
const BUNDLED = ["commander", "fastest-levenshtein", "zod"];
/** These and all that they import make one chunk, which is most of what any start needs. */
const CORE = ["src/create.ts", "src/config/load.ts", "backends/local.ts"].map((path) => resolve(path));

const { bin, exports } = JSON.parse(readFileSync("package.json", "utf8"));
const nameOf = (path) => path.match(/dist\/(.+)\.js$/)?.[1];
const libraries = Object.values(exports).flatMap((path) => nameOf(path) ?? []);

await build({
  input: {
    ...Object.fromEntries(libraries.map((name) => [name, `${name}.ts`])),
    [nameOf(bin.guesthouse)]: "src/cli/bin.ts",
  },
  platform: "node",
  transform: { target: "node20.19" },
  external: (name) => !isBundled(name),
  checks: { ineffectiveDynamicImport: false },
  plugins: [{ name: "built-ins", renderChunk: withPlainBuiltIns }],
  output: {
    dir: "dist",
    cleanDir: true,
    chunkFileNames: "chunks/[name].js",
    comments: false,
    codeSplitting: {
      groups: [
        // The command line needs this before it can turn on the compile cache, which must come before the rest.
        { name: "user-folders", test: "user-folders.ts" },
        { name: "core", test: (path) => CORE.includes(path) },
      ],
    },
  },
});

writeFileSync("dist/THIRD-PARTY-NOTICES.txt", BUNDLED.map(noticeOf).join("\n\n"));

function isBundled(name) {
  // The last is where rolldown keeps what stands in for `using` on Node 20.
  return name.startsWith(".") || isAbsolute(name) || BUNDLED.includes(name) || name.startsWith("@oxc-project/runtime/");
}

/** To `import` one of its own modules, Node first reads every export, and so loads much that nobody asked for. */
function withPlainBuiltIns(code) {
  return code.replace(
    /^import (\w+|\{.+\}) from ("node:.+");$/gm,
    (_, names, module) => `const ${names.replaceAll(" as ", ": ")} = globalThis.process.getBuiltinModule(${module});`,
  );
}

function noticeOf(name) {
  const folder = join("node_modules", name);
  const { version } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  return `${name} ${version}\n\n${readFileSync(join(folder, licence), "utf8")}`;
}
