import type { Backend, Hooks, Sandbox } from "../../src/environment/backend.ts";
import { BaseEnvironment } from "../../src/environment/base.ts";
import { attach } from "./attach.ts";
import { createSandbox, tidy } from "./create.ts";
import { openEngine, probeEngine } from "./engine.ts";
import { type Settings, toSettings } from "./extra-args.ts";
import { ensureImage } from "./image.ts";
import { labelsFor, listSandboxes, sweep } from "./labels.ts";
import { type DockerOptions, dockerOptionsSchema, type ParsedOptions, WORK_FOLDER } from "./options.ts";
import { openPersistent } from "./persistent.ts";

export type { DockerOptions };

/** Runs commands in a container, on Docker or on any engine that speaks its API. */
export class DockerEnvironment extends BaseEnvironment<ParsedOptions> {
  static readonly backend: Backend<ParsedOptions> = {
    name: "docker",
    options: dockerOptionsSchema,
    channel: "bytes",
    stdin: "piped",
    isolates: true,
    enforces: ["network", "cpu", "memory", "persistent"],
    probe: ({ host }) => probeEngine(host),
    list: async ({ host }) => listSandboxes((await openEngine(host)).docker),
  };

  readonly workFolder = WORK_FOLDER;
  readonly #settings: Settings;

  constructor(options: DockerOptions = {}, hooks?: Hooks) {
    super(DockerEnvironment.backend, options, hooks);
    this.#settings = toSettings(this.options);
  }

  protected async open(signal: AbortSignal): Promise<Sandbox> {
    const settings = this.#settings;
    const engine = await openEngine(settings.host);
    if (settings.container) return attach(engine.docker, settings.container, settings, this);

    const [image] = await Promise.all([
      ensureImage(engine.docker, { image: settings.image, platform: settings.extra.config.platform }, this, signal),
      tidy({ observer: this }, sweep(engine.docker)),
    ]);
    const launch = { engine, settings, image, observer: this, signal };
    if (settings.persistent) return openPersistent(launch);
    const name = `guesthouse-${this.id}`;
    return createSandbox(launch, name, labelsFor(name, settings.taskId));
  }
}
