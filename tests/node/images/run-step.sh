# Runs one RUN step of a Dockerfile, in a mount namespace that ends with it. The arguments are those of env(1).
# The step sees the layers in LOWER and the machine's paths in LENT, and what it writes lands in UPPER.
set -eu
umask 022
mkdir work root mountpoints

# The mount points get a layer of their own, to keep them out of UPPER.
echo "$LENT" | while read -r path; do
  mkdir -p "mountpoints$(dirname "$path")"
  if [ -d "$path" ]; then mkdir -p "mountpoints$path"; else touch "mountpoints$path"; fi
done
mount -t overlay -o "lowerdir=mountpoints:$LOWER,upperdir=$UPPER,workdir=work,metacopy=off,redirect_dir=off" overlay root
echo "$LENT" | while read -r path; do mount --bind -o ro "$path" "root$path"; done

mount -t proc proc root/proc
mount -t tmpfs tmpfs root/tmp
mount -t tmpfs tmpfs root/dev
for device in null zero random urandom; do
  touch "root/dev/$device"
  mount --bind "/dev/$device" "root/dev/$device"
done

mkdir -p "root$WORKDIR"
exec unshare --root=root --wd="$WORKDIR" /bin/env -i "$@"
