/** Lists every alias and version of `models`, keeping the present choice if it is still there. */
export function offerReferences(select, models, fallback) {
  const before = select.value;
  const references = ({ name, aliases, versions }) => [
    ...Object.keys(aliases).map((alias) => (alias === "production" ? name : `${name}@${alias}`)),
    ...versions.map(({ version }) => `${name}:${version}`),
  ];
  const all = new Set([...models.flatMap(references), fallback]);
  select.replaceChildren(...[...all].map((reference) => new Option(reference)));
  select.value = all.has(before) ? before : fallback;
}

/** The version that a reference names. Sent as an alias, a request might go to its canary. */
export function pinned(reference, models) {
  const [name, alias = "production"] = reference.split("@");
  const version = models.find((model) => model.name === name)?.aliases[alias];
  return version ? `${name}:${version}` : reference;
}
