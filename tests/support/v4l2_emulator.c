/* An emulated Video4Linux camera. Loaded with LD_PRELOAD, it answers the process's V4L2 ioctl calls.
 *
 * V4L2_DEVICE   A symlink to /dev/zero, which can be opened and polled. Removing it unplugs the camera.
 * V4L2_FOURCCS  The offered pixel formats, concatenated. The default is "BGR3".
 * V4L2_FRAMES   A directory with the files 0, 1, 2, ..., which are delivered in a cycle. The first byte of each is the
 *               buffer's error flag. The rest overwrites the start of a buffer, which keeps its remaining old content.
 *               Without it, every pixel is (exposure, gain, focus) as blue, green and red.
 *
 * Like the kernel, it clamps control values and substitutes unsupported sizes without an error.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { BUFFER_COUNT = 4, MMAP_OFFSET = 0x5000000, MAX_CONTROL_VALUE = 250, MODE_COUNT = 4 };
enum { EXPOSURE, GAIN, FOCUS, AUTO_EXPOSURE, AUTO_FOCUS, CONTROL_COUNT };

static const unsigned control_ids[CONTROL_COUNT] = {
    V4L2_CID_EXPOSURE_ABSOLUTE, V4L2_CID_GAIN, V4L2_CID_FOCUS_ABSOLUTE, V4L2_CID_EXPOSURE_AUTO, V4L2_CID_FOCUS_AUTO};
static int control_values[CONTROL_COUNT] = {100, 10, 20, V4L2_EXPOSURE_APERTURE_PRIORITY, 1};
static const struct { unsigned width, height, fps; } modes[MODE_COUNT] = {
    {640, 480, 30}, {320, 240, 30}, {800, 600, 15}, {1920, 1080, 5}};
static struct v4l2_pix_format format;
static unsigned char *buffers[BUFFER_COUNT];
static unsigned sequence, file_index;

static int set_errno(int error) { errno = error; return -1; }

/* Returns 0 past the last format. */
static unsigned get_fourcc(unsigned index) {
    const char *fourccs = getenv("V4L2_FOURCCS") ?: "BGR3";
    unsigned fourcc = 0;
    if (index < strlen(fourccs) / 4) memcpy(&fourcc, fourccs + 4 * index, 4);
    return fourcc;
}

static int find_mode(unsigned width) {
    int index = MODE_COUNT - 1;
    while (index > 0 && modes[index].width != width) index--;
    return index;
}

static void set_format(unsigned fourcc, unsigned width) {
    int mode = find_mode(width);
    unsigned pixel_size = fourcc == V4L2_PIX_FMT_YUYV || fourcc == V4L2_PIX_FMT_Y12 ? 2 : 3;
    format = (struct v4l2_pix_format){.width = modes[mode].width, .height = modes[mode].height, .pixelformat = fourcc};
    format.bytesperline = format.width * pixel_size;
    format.sizeimage = format.bytesperline * format.height;
}

static int handle_control(unsigned request, struct v4l2_control *control) {
    int index = 0;
    while (index < CONTROL_COUNT && control_ids[index] != control->id) index++;
    if (index == CONTROL_COUNT) return set_errno(EINVAL);
    if (request == VIDIOC_G_CTRL) control->value = control_values[index];
    else if (index == EXPOSURE && control_values[AUTO_EXPOSURE] != V4L2_EXPOSURE_MANUAL) return set_errno(EACCES);
    else if (index == FOCUS && control_values[AUTO_FOCUS]) return set_errno(EACCES);
    else control_values[index] = control->value < MAX_CONTROL_VALUE ? control->value : MAX_CONTROL_VALUE;
    return 0;
}

static void read_frame_file(const char *directory, struct v4l2_buffer *buffer) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%u", directory, file_index);
    FILE *file = fopen(path, "rb");
    buffer->flags = fgetc(file) ? V4L2_BUF_FLAG_ERROR : 0;
    buffer->bytesused = fread(buffers[buffer->index], 1, format.sizeimage, file);
    fclose(file);
    snprintf(path, sizeof path, "%s/%u", directory, ++file_index);
    if (access(path, F_OK)) file_index = 0;
}

static int dequeue_buffer(struct v4l2_buffer *buffer) {
    struct timespec now;
    usleep(33000);
    clock_gettime(CLOCK_MONOTONIC, &now);
    buffer->index = sequence % BUFFER_COUNT;
    buffer->sequence = sequence++;
    buffer->length = buffer->bytesused = format.sizeimage;
    buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    if (getenv("V4L2_FRAMES")) {
        read_frame_file(getenv("V4L2_FRAMES"), buffer);
        return 0;
    }
    unsigned char *data = buffers[buffer->index];
    for (unsigned offset = 0; offset < format.sizeimage; offset++) data[offset] = control_values[offset % 3];
    data[0] = sequence; /* sensor noise */
    return 0;
}

static int handle_ioctl(unsigned request, void *argument) {
    struct v4l2_pix_format *requested_format = &((struct v4l2_format *)argument)->fmt.pix;
    struct v4l2_fmtdesc *description = argument;
    struct v4l2_frmsizeenum *size = argument;
    struct v4l2_frmivalenum *interval = argument;
    struct v4l2_buffer *buffer = argument;
    if (access(getenv("V4L2_DEVICE"), F_OK)) return set_errno(ENODEV);
    if (!format.width) set_format(get_fourcc(0), 640);
    switch (request) {
    case VIDIOC_ENUM_FMT:
        description->pixelformat = get_fourcc(description->index);
        return description->pixelformat ? 0 : set_errno(EINVAL);
    case VIDIOC_ENUM_FRAMESIZES:
        if (size->index >= MODE_COUNT) return set_errno(EINVAL);
        size->type = V4L2_FRMSIZE_TYPE_DISCRETE;
        size->discrete = (struct v4l2_frmsize_discrete){modes[size->index].width, modes[size->index].height};
        return 0;
    case VIDIOC_ENUM_FRAMEINTERVALS:
        if (interval->index) return set_errno(EINVAL);
        interval->type = V4L2_FRMIVAL_TYPE_DISCRETE;
        interval->discrete.numerator = 1;
        interval->discrete.denominator =
            interval->pixel_format == V4L2_PIX_FMT_MJPEG ? 30 : modes[find_mode(interval->width)].fps;
        return 0;
    case VIDIOC_S_FMT:
        set_format(requested_format->pixelformat, requested_format->width);
        /* fall through */
    case VIDIOC_G_FMT:
        *requested_format = format;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = format.sizeimage;
        buffer->m.offset = MMAP_OFFSET + buffer->index;
        return 0;
    case VIDIOC_DQBUF: return dequeue_buffer(buffer);
    case VIDIOC_G_CTRL: case VIDIOC_S_CTRL: return handle_control(request, argument);
    case VIDIOC_S_PARM: case VIDIOC_REQBUFS: case VIDIOC_QBUF: case VIDIOC_STREAMON: return 0;
    default: abort(); /* a request code contains the size of its structure, so this detects a wrong layout */
    }
}

int ioctl(int descriptor, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) == 'V') return handle_ioctl(request, argument);
    return ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(descriptor, request, argument);
}

void *mmap(void *address, size_t length, int protection, int flags, int descriptor, off_t offset) {
    __typeof__(mmap) *real_mmap = dlsym(RTLD_NEXT, "mmap");
    if (offset < MMAP_OFFSET || offset >= MMAP_OFFSET + BUFFER_COUNT)
        return real_mmap(address, length, protection, flags, descriptor, offset);
    return buffers[offset - MMAP_OFFSET] =
               real_mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));
