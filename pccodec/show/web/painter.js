// Draws coloured square dots with WebGL.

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

const remainderOf = (value) => value - Math.fround(value);

class Painter {
  // `clouds` holds each cloud's coordinates. They all stay on the GPU, because a flip must be instant to show much.
  constructor(gl, clouds) {
    this.gl = gl;
    this.program = gl.createProgram();
    for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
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

  setColours(index, rgb) {
    this.gl.bindVertexArray(this.clouds[index].attributes);
    this.upload(2, this.clouds[index].colours, rgb, this.gl.UNSIGNED_BYTE);
  }

  draw(index, camera, dotSize) {
    const { gl } = this;
    const { canvas } = gl;
    const sides = [canvas.clientWidth, canvas.clientHeight];
    const [width, height] = sides.map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);

    const uniform = (name) => gl.getUniformLocation(this.program, name);
    gl.uniform3fv(uniform("eyeRounded"), camera.eye);
    gl.uniform3fv(uniform("eyeRemainder"), camera.eye.map(remainderOf));
    gl.uniformMatrix3fv(uniform("axes"), false, camera.axes.flat());
    gl.uniform2fv(uniform("focal"), sides.map((side) => (2 * camera.focal) / side));
    gl.uniform1f(uniform("targetDistance"), camera.distance);
    gl.uniform1f(uniform("size"), dotSize * devicePixelRatio);
    gl.bindVertexArray(this.clouds[index].attributes);
    gl.drawArrays(gl.POINTS, 0, this.clouds[index].count);
  }
}
