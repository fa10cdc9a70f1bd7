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
