// Each camera gives the image of any row on request. The player waits for all of them, so they are always in step.
const BLOCK_FRAMES = 16;
const BLOCKS_KEPT = 40;
const SLOW_SEEK_MS = 120;
const TIMESTAMP_SLACK = 0.25; // of a frame, as timestamps are rounded

// Frames that the server decodes: embedded images, depth, and video that this browser cannot play.
class ServedFrames {
  constructor(path, frames) {
    Object.assign(this, { path, frames, blocks: new Map() });
  }

  block(number) {
    const [start, stop] = [number * BLOCK_FRAMES, Math.min((number + 1) * BLOCK_FRAMES, this.frames)];
    if (!this.blocks.has(number) && start < stop) {
      const request = ask(`${this.path}/${start}/${stop}`).then(async (response) => splitJpegs(await response.arrayBuffer()));
      request.catch(() => this.blocks.delete(number));
      this.blocks.set(number, request);
      if (this.blocks.size > BLOCKS_KEPT) this.blocks.delete(this.blocks.keys().next().value);
    }
    return this.blocks.get(number);
  }

  async image(row) {
    const number = Math.floor(row / BLOCK_FRAMES);
    const jpegs = await this.block(number);
    this.block(number + 1);
    return createImageBitmap(jpegs[row % BLOCK_FRAMES]);
  }
}

function splitJpegs(buffer) {
  const jpegs = [];
  for (let at = 0; at < buffer.byteLength; ) {
    const length = new DataView(buffer).getUint32(at, true);
    jpegs.push(new Blob([buffer.slice(at + 4, (at += 4 + length))], { type: "image/jpeg" }));
  }
  return jpegs;
}

class Camera {
  constructor(view, number) {
    Object.assign(this, { name: view.name, number, video: element("video"), canvas: element("canvas"), slowSeeks: 0 });
    Object.assign(this.video, { muted: true, preload: "metadata" });
    [this.canvas.height, this.canvas.width] = view.size;
    const caption = element("figcaption", "", view.name.replace(/^observation\.(images\.)?/, ""));
    this.figure = element("figure", "", this.canvas, caption);
  }

  open(index, detail) {
    this.served = new ServedFrames(inRelease(`episodes/${index}/frames/${this.number}`), detail.frames);
    this.window = detail.videos[this.name];
    this.slowSeeks = 0;
    // Episodes that share a file keep its connection.
    const source = this.window && address(inRelease(this.window.file.split("/").map(encodeURIComponent).join("/")));
    if (source && source !== this.source) {
      this.source = this.video.src = source;
      this.loaded = this.when("loadedmetadata");
    }
  }

  // Whether the event came, and no error.
  when(event) {
    return new Promise((resolve) => {
      const done = new AbortController();
      for (const name of [event, "error"]) {
        this.video.addEventListener(name, () => (done.abort(), resolve(name === event)), { signal: done.signal });
      }
    });
  }

  // The video never plays by itself, so it cannot run into the next episode of its file.
  async image(row) {
    if (!this.window || this.slowSeeks >= 5 || !(await this.loaded) || this.video.error || !this.video.videoWidth) {
      return this.served.image(row);
    }
    const [started, seeked] = [performance.now(), this.when("seeked")];
    this.video.currentTime = (this.window.start + row + 0.5) / page.listing.fps;
    if (!(await seeked)) return this.served.image(row);
    // With few keyframes, each seek decodes hundreds of frames, and the server's blocks are faster.
    this.slowSeeks = performance.now() - started > SLOW_SEEK_MS ? this.slowSeeks + 1 : 0;
    return this.snapshot(this.window.start + row) ?? this.served.image(row);
  }

  // On a busy machine, `seeked` can come while the video still holds the frame before. Only its own timestamp tells.
  snapshot(frame) {
    if (!globalThis.VideoFrame || this.video.readyState < this.video.HAVE_CURRENT_DATA) return null;
    const image = new VideoFrame(this.video);
    if (Math.floor((image.timestamp / 1e6) * page.listing.fps + TIMESTAMP_SLACK) === frame) return image;
    image.close();
    return null;
  }

  clear() {
    this.canvas.getContext("2d").clearRect(0, 0, this.canvas.width, this.canvas.height);
  }

  draw(image) {
    this.canvas.getContext("2d").drawImage(image, 0, 0, this.canvas.width, this.canvas.height);
  }
}
