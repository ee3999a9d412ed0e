/* The C interface between the Python package and a backend's shared library.
 *
 * The caller never uses one device from two threads at once, but may use it from any thread.
 * Work on a device happens in the order it was requested. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CT_INTERFACE_VERSION 2

typedef enum {
  CT_OK = 0,
  CT_UNAVAILABLE,   /* no driver, no device, or code that the device refuses */
  CT_OUT_OF_MEMORY, /* the device stays usable */
  CT_INVALID,       /* a call that the backend cannot run as given */
  CT_DEVICE_FAULT
} ct_status;

typedef struct ct_device ct_device;
typedef struct ct_program ct_program;
typedef uint64_t ct_address;

typedef struct {
  const char* key;
  const char* value;
} ct_option;

/* `kernel` indexes the calls in arguments.def; `arguments` is its struct, copied by `compile`. */
typedef struct {
  int32_t kernel;
  uint32_t size;
  const void* arguments;
} ct_call;

/* Receives facts as text, so that adding one does not change this interface. */
typedef struct {
  void (*put)(void* context, const char* key, const char* value);
  void* context;
} ct_sink;

typedef struct {
  uint32_t version;
  /* The message of this thread's last failure. */
  const char* (*last_error)(void);

  ct_status (*count_devices)(const ct_option* options, size_t count, int32_t* devices);
  ct_status (*open)(const ct_option* options, size_t count, int32_t index, ct_device** device);
  void (*close)(ct_device* device);
  ct_status (*describe_device)(ct_device* device, ct_sink sink);
  /* Whether it runs a kernel on operands of a dtype. The planner composes what it does not. */
  ct_status (*supports)(ct_device* device, int32_t kernel, int32_t dtype, int32_t* answer);
  /* Hands a GPU its code object; it precedes `compile`. */
  ct_status (*load_code)(ct_device* device, const void* code, size_t size);

  ct_status (*free_memory)(ct_device* device, uint64_t* bytes);
  /* Uninitialised, and aligned to at least 64 bytes. */
  ct_status (*allocate)(ct_device* device, uint64_t bytes, ct_address* address);
  ct_status (*release)(ct_device* device, ct_address address);
  /* Both return once the host buffer is free to use again. */
  ct_status (*upload)(ct_device* device, ct_address target, const void* source, uint64_t bytes);
  ct_status (*download)(ct_device* device, void* target, ct_address source, uint64_t bytes);

  /* Chooses kernel variants and takes all the scratch memory that `run` needs. */
  ct_status (*compile)(ct_device* device, const ct_call* calls, size_t count, ct_program** program);
  ct_status (*discard)(ct_program* program);
  ct_status (*describe_program)(ct_program* program, ct_sink sink);
  /* May return before the work is done. */
  ct_status (*run)(ct_program* program, int64_t times);
  /* Runs once, and writes the seconds that each call took. */
  ct_status (*time_calls)(ct_program* program, double* seconds);
  ct_status (*synchronize)(ct_device* device);
} ct_backend;

/* The one symbol that a backend exports. */
__attribute__((visibility("default"))) const ct_backend* ct_get_backend(void);

#ifdef __cplusplus
}
#endif
