import { once } from "node:events";
import { z } from "zod";
import { createEnvironment } from "../../src/index.ts";
import { docker } from "../backends.ts";
import { medianTimes, race, type Scenario } from "../harness.ts";

const keystroke: Scenario = {
  name: "keystroke",
  needs: docker.needs,
  async *run() {
    await using env = await createEnvironment(docker.options);
    const connection = await (await env.session()).driver.resident();
    const terminal = await env.spawn("stty raw -echo; printf ready; exec cat", { pty: true });
    await once(terminal.stdout, "data");
    const echo = { run: () => Promise.all([once(terminal.stdout, "data"), terminal.write("k")]) };
    yield await race({
      name: "a keystroke's echo, Docker",
      ours: echo,
      peer: { name: "bare round trip", run: () => connection.open("resident.hello:ping").result(z.null()) },
      target: { timesPeerAtMost: 3 },
      rounds: 500,
    });

    (await env.spawn("yes")).stdout.resume();
    const [flooded = Number.NaN] = await medianTimes([echo], { rounds: 300 });
    yield { name: "a keystroke's echo beside a flood, Docker", unit: "ms", ours: flooded, target: { atMost: 50 } };
  },
};

export default keystroke;
