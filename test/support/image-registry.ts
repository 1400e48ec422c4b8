import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { copyFile, mkdir, symlink } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { onTestFinished } from "vitest";
import { temporaryFolder } from "./processes.ts";

const digestOf = (bytes: Buffer) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
const describe = (type: string, bytes: Buffer) => ({
  mediaType: `application/vnd.oci.image.${type}`,
  digest: digestOf(bytes),
  size: bytes.length,
});

async function busyboxLayer() {
  const root = await temporaryFolder();
  await mkdir(join(root, "bin"));
  await copyFile("/bin/busybox", join(root, "bin/busybox"));
  const applets = execFileSync("/bin/busybox", ["--list"], { encoding: "utf8" }).trim().split("\n");
  for (const name of applets) if (name !== "busybox") await symlink("busybox", join(root, "bin", name));
  return execFileSync("tar", ["-C", root, "-c", "bin"], { maxBuffer: 1 << 26 });
}

/** A registry on the loopback that has one image, `busybox:1`. It never sends the layer of `stalled:1`. */
export async function startImageRegistry() {
  const tar = await busyboxLayer();
  const layer = gzipSync(tar, { level: 1 });
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  const rootfs = { type: "layers", diff_ids: [digestOf(tar)] };
  const config = Buffer.from(JSON.stringify({ architecture, os: "linux", config: {}, rootfs }));
  const mediaType = "application/vnd.oci.image.manifest.v1+json";
  const layers = [describe("layer.v1.tar+gzip", layer)];
  const manifest = Buffer.from(
    JSON.stringify({ schemaVersion: 2, mediaType, config: describe("config.v1+json", config), layers }),
  );
  const bodies = { 1: manifest, [digestOf(manifest)]: manifest, [digestOf(config)]: config, [digestOf(layer)]: layer };

  const registry = { source: "", layerRequests: 0 };
  const server = createServer(({ url }, response) => {
    const [, , name, , reference] = url.split("/");
    const body = ["busybox", "stalled"].includes(name) ? bodies[reference] : undefined;
    if (body === layer) registry.layerRequests++;
    if (body === layer && name === "stalled") return;
    response.writeHead(body || !name ? 200 : 404, { "content-type": mediaType }).end(body);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  registry.source = `docker://127.0.0.1:${server.address().port}`;
  return registry;
}
