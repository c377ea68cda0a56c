// Draws coloured square dots with WebGL, and then shades them by their depths.

// WebGL has only single precision, which would round survey coordinates to half a metre. So the points and the eye
// each come as a rounded part and a remainder, and the large parts cancel before the remainders are added.
const VERTEX_SHADER = `#version 300 es
  layout(location = 0) in vec3 rounded;
  layout(location = 1) in vec3 remainder;
  layout(location = 2) in vec3 colour;
  uniform vec3 eyeRounded, eyeRemainder;
  uniform mat3 axes;
  uniform vec2 focal;
  uniform float targetDistance, size;
  out vec3 paint;
  invariant gl_Position; // or a compiler may reorder the sums

  void main() {
    vec3 seen = ((rounded - eyeRounded) + (remainder - eyeRemainder)) * axes / targetDistance;
    float depth = -seen.z;
    // A logarithmic depth needs no near and far planes to be fitted to the cloud.
    gl_Position = depth > 0.0 ? vec4(focal * seen.xy / depth, log2(depth) / 40.0, 1) : vec4(2, 2, 2, 1);
    gl_PointSize = size;
    paint = colour;
  }`;

const FRAGMENT_SHADER = `#version 300 es
  precision mediump float;
  in vec3 paint;
  out vec4 pixel;

  void main() {
    pixel = vec4(paint, 1);
  }`;

// One triangle that covers the canvas.
const SCREEN_SHADER = `#version 300 es
  void main() {
    gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1);
  }`;

// Eye-dome lighting: a pixel is darker beside something nearer, which shows relief without normals.
// Dots too sparse to touch have no such neighbours, so a cloud with nothing else to show also fades with distance.
const LIGHT_SHADER = `#version 300 es
  precision highp float;
  uniform highp sampler2D colours, depths;
  uniform int reach; // in pixels
  uniform float focalPixels, relief, fade;
  out vec4 pixel;

  const float DARKEST = 0.45, STEEP = 4.0; // the slope at which most of the darkening is done

  // The natural logarithm of the depth over the target's.
  float depthAt(ivec2 place) {
    return (2.0 * texelFetch(depths, clamp(place, ivec2(0), textureSize(depths, 0) - 1), 0).r - 1.0) * 40.0 * log(2.0);
  }

  void main() {
    ivec2 place = ivec2(gl_FragCoord.xy);
    vec4 paint = texelFetch(colours, place, 0);
    float depth = depthAt(place), behind = 0.0;
    for (int x = -1; x <= 1; x++) {
      for (int y = -1; y <= 1; y++) {
        float slope = max(depth - depthAt(place + reach * ivec2(x, y)), 0.0) * focalPixels / float(reach);
        behind += (1.0 - exp(-slope / STEEP)) / 4.0;
      }
    }
    float light = mix(1.0, DARKEST, relief * min(behind, 1.0)) * mix(1.0, DARKEST, fade * smoothstep(-0.3, 0.3, depth));
    pixel = vec4(paint.rgb * light, paint.a);
  }`;

function linked(gl, vertexSource, fragmentSource) {
  const program = gl.createProgram();
  for (const [type, source] of [[gl.VERTEX_SHADER, vertexSource], [gl.FRAGMENT_SHADER, fragmentSource]]) {
    const shader = gl.createShader(type);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  return program;
}

const remainderOf = (value) => value - Math.fround(value);

class Painter {
  // `clouds` holds each cloud's coordinates. They all stay on the GPU, because a flip must be instant to show much.
  constructor(gl, clouds) {
    this.gl = gl;
    this.dots = linked(gl, VERTEX_SHADER, FRAGMENT_SHADER);
    this.light = linked(gl, SCREEN_SHADER, LIGHT_SHADER);
    this.unlit = { buffer: gl.createFramebuffer(), textures: [gl.createTexture(), gl.createTexture()], size: "" };
    gl.enable(gl.DEPTH_TEST);
    this.clouds = clouds.map((xyz) => {
      const cloud = { count: xyz.length / 3, attributes: gl.createVertexArray(), colours: gl.createBuffer() };
      gl.bindVertexArray(cloud.attributes);
      this.upload(0, gl.createBuffer(), new Float32Array(xyz), gl.FLOAT);
      this.upload(1, gl.createBuffer(), new Float32Array(xyz.map(remainderOf)), gl.FLOAT);
      return cloud;
    });
  }

  upload(location, buffer, values, type) {
    const { gl } = this;
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
    gl.enableVertexAttribArray(location);
    gl.vertexAttribPointer(location, 3, type, type === gl.UNSIGNED_BYTE, 0, 0);
  }

  setColours(index, { rgb, relief, fades }) {
    Object.assign(this.clouds[index], { relief, fades });
    this.gl.bindVertexArray(this.clouds[index].attributes);
    this.upload(2, this.clouds[index].colours, rgb, this.gl.UNSIGNED_BYTE);
  }

  // Dots go to two textures, of colours and of depths, which are as large as the canvas.
  aimAtTextures(width, height) {
    const { gl, unlit } = this;
    gl.bindFramebuffer(gl.FRAMEBUFFER, unlit.buffer);
    if (unlit.size === `${width} ${height}`) return;
    unlit.size = `${width} ${height}`;
    [
      [gl.COLOR_ATTACHMENT0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE],
      [gl.DEPTH_ATTACHMENT, gl.DEPTH_COMPONENT24, gl.DEPTH_COMPONENT, gl.UNSIGNED_INT],
    ].forEach(([attachment, stored, format, type], slot) => {
      gl.activeTexture(gl.TEXTURE0 + slot);
      gl.bindTexture(gl.TEXTURE_2D, unlit.textures[slot]);
      gl.texImage2D(gl.TEXTURE_2D, 0, stored, width, height, 0, format, type, null);
      for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(gl.TEXTURE_2D, filter, gl.NEAREST);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, unlit.textures[slot], 0);
    });
  }

  draw(index, camera, dotSize) {
    const { gl } = this;
    const { canvas } = gl;
    const sides = [canvas.clientWidth, canvas.clientHeight];
    const [width, height] = sides.map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    this.aimAtTextures(gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);

    let program = this.dots;
    const uniform = (name) => gl.getUniformLocation(program, name);
    gl.useProgram(program);
    gl.uniform3fv(uniform("eyeRounded"), camera.eye);
    gl.uniform3fv(uniform("eyeRemainder"), camera.eye.map(remainderOf));
    gl.uniformMatrix3fv(uniform("axes"), false, camera.axes.flat());
    gl.uniform2fv(uniform("focal"), sides.map((side) => (2 * camera.focal) / side));
    gl.uniform1f(uniform("targetDistance"), camera.distance);
    gl.uniform1f(uniform("size"), dotSize * devicePixelRatio);
    gl.bindVertexArray(this.clouds[index].attributes);
    gl.drawArrays(gl.POINTS, 0, this.clouds[index].count);

    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.clear(gl.DEPTH_BUFFER_BIT);
    gl.useProgram((program = this.light));
    gl.uniform1i(uniform("depths"), 1);
    gl.uniform1i(uniform("reach"), Math.ceil(dotSize * devicePixelRatio));
    gl.uniform1f(uniform("focalPixels"), camera.focal * devicePixelRatio);
    gl.uniform1f(uniform("relief"), this.clouds[index].relief);
    gl.uniform1f(uniform("fade"), this.clouds[index].fades);
    gl.bindVertexArray(null);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }
}
