// Writes the extension as one file, which holds the worker and the WebAssembly.
//
// usage: node build.js WASM OUTPUT
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { buildSync } from "esbuild";
import { compress } from "lzma1";

// A ConfigMap holds 1 MiB, with its key.
const MAX_BYTES = 1024 * 1024 - 1024;

const [input, output] = process.argv.slice(2);
const wasm = readFileSync(input);

// `unpack` in src/worker.ts undoes this. With gzip, or in Base64, the file would not fit.
function pack(bytes) {
  const compressed = compress(bytes, 9);
  const padded = Buffer.concat([compressed, Buffer.alloc(3)]);
  let text = "";
  for (let at = 0; at < compressed.length; at += 4) {
    const word = padded.readUInt32BE(at);
    for (let place = 4; place >= 0; place--) {
      const digit = Math.floor(word / 85 ** place) % 85;
      // From `(` on, without the backslash and the backtick, so that nothing needs an escape.
      text += String.fromCharCode(40 + digit + (digit >= 52 ? 1 : 0) + (digit >= 55 ? 1 : 0));
    }
  }
  return { text, length: compressed.length };
}

function bundle(entry, define) {
  const result = buildSync({
    absWorkingDir: import.meta.dirname,
    entryPoints: [entry],
    alias: { react: "./src/react.cjs" },
    loader: { ".css": "text" },
    bundle: true,
    minify: true,
    // Argo CD joins all extensions into one script, which a browser must at least be able to parse.
    target: ["es2020", "safari15"],
    write: false,
    define,
  });
  return result.outputFiles[0].text;
}

const packed = JSON.stringify(pack(wasm));
const page = bundle("src/index.tsx", { WORKER_SOURCE: JSON.stringify(bundle("src/worker.ts")) });
// Outside the bundle, since esbuild would escape each `</script` and `<!--` in it.
const file = `/*! driftlock, under the Apache License 2.0 */\n((PACKED_WASM)=>{${page}})(${packed});\n`;

const size = Buffer.byteLength(file);
if (size > MAX_BYTES) {
  console.error(`The extension has ${size} bytes, and only ${MAX_BYTES} fit a ConfigMap.`);
  process.exit(1);
}
mkdirSync(dirname(output), { recursive: true });
writeFileSync(output, file);
console.log(`${output}: ${size} bytes`);
