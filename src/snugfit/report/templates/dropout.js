// The dropout lesson's buttons. They draw new masks without end, and keep the mean sum at each rate.
const slider = document.querySelector("header .chart");
const sumsByRate = new Map();
const total = (values) => values.reduce((sum, value) => sum + value, 0);

function drawMasks(count) {
  const at = frameOf(slider);
  const rate = Number(slider.querySelector(".control b:not([hidden])").textContent);
  const stored = slider.querySelectorAll("script")[at];
  const figure = JSON.parse(stored.textContent);
  const [{ x: activations }, kept, silenced] = figure.data;
  const sums = sumsByRate.get(rate) ?? [total(kept.y)];
  for (let draw = 0; draw < count; draw++) {
    kept.x = activations.filter(() => Math.random() >= rate);
    kept.y = kept.x.map((value) => value / (1 - rate));
    sums.push(total(kept.y));
  }
  silenced.x = activations.filter((value) => !kept.x.includes(value));
  silenced.y = silenced.x.map(() => 0);
  sumsByRate.set(rate, sums);
  stored.textContent = JSON.stringify(figure);

  const facts = [silenced.x.length, sums.at(-1).toFixed(1), (total(sums) / sums.length).toFixed(1), sums.length];
  const cells = slider.querySelectorAll(`figcaption [data-frame="${at}"] dt + dd`);
  cells.forEach((cell, place) => (cell.textContent = facts[place]));
  draw(slider);
}

const [once, often] = slider.querySelectorAll("button");
once.addEventListener("click", () => drawMasks(1));
often.addEventListener("click", () => drawMasks(1000));
