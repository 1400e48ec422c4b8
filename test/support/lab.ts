import { describe, test } from "vitest";

const { env } = process;

/** The servers that the lab has started. Tests reach nothing else. */
export const lab = {
  dockerHost: env.DOCKER_HOST ?? "",
  pythonImage: env.LAB_PYTHON_IMAGE ?? "",
  busyboxImage: env.LAB_BUSYBOX_IMAGE ?? "",
  apptainerImage: env.LAB_APPTAINER_IMAGE ?? "",
  ssh: {
    host: "127.0.0.1",
    port: Number(env.LAB_SSH_PORT),
    user: env.LAB_SSH_USER ?? "",
    key: env.LAB_SSH_KEY ?? "",
    knownHosts: env.LAB_KNOWN_HOSTS ?? "",
  },
};

const present = {
  docker: lab.dockerHost && lab.pythonImage,
  ssh: lab.ssh.key,
  apptainer: lab.apptainerImage,
};

/** Tests that need one of the lab's servers. Without it they are skipped, with the reason. */
export function describeWith(server: keyof typeof present, name: string, body: () => void) {
  if (present[server]) describe(name, body);
  else test(name, ({ skip }) => skip(`needs the lab's ${server}`));
}
