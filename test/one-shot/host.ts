import { LocalEnvironment } from "../../backends/local.ts";

// A host that starts a daemon and a long command, prints their ids and the driver's folder, and waits to be killed.
const env = new LocalEnvironment({ driver: "one-shot", silenceGraceMs: Number(process.argv[2]) });
const daemon = await env.execute("(setsid sh -c 'echo $$; exec sleep 300' &) | head -n 1");
await env.execute('echo "$$ ${__gh_state%/*/*}"; sleep 300', {
  onStdout: (text) => process.stdout.write(`${daemon.stdout.trim()} ${text}`),
});
